"""Reads from Hermes's own files what the agent has done. The account reads them, never root."""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import Refused

_NOT_PEOPLE = "('cron', 'subagent')"
# A compacted conversation has its earlier messages again, under later ids.
_NEWEST = """
    SELECT max(timestamp) FROM (
        SELECT timestamp FROM messages JOIN sessions ON sessions.id = session_id
        WHERE {} ORDER BY messages.id DESC LIMIT 200
    )
"""
# A job's failure is in its own record.
_FAILED_TURN = re.compile(
    r"^([\d-]{10} [\d:]{8}),(\d+) ERROR (?!\[cron_).*?"
    r"(?:(?:Non-retryable client error:|API call failed after \d+ retries\.)(.*)"
    r"|(Error running agent for .*|Agent error in session))",
    re.MULTILINE,
)
_LOG_TAIL = 2**17


@contextlib.contextmanager
def database(home: str) -> Iterator[sqlite3.Connection | None]:
    """Opens Hermes's database read-only. Yields None until Hermes has made it, with its tables."""
    path = Path(home, "state.db")
    if not path.is_file() or not path.stat().st_size:
        yield None
        return
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=10)) as opened:
            opened.text_factory = lambda text: text.decode(errors="replace")
            has_tables = opened.execute("SELECT 1 FROM sqlite_master WHERE name = 'messages'").fetchone()
            yield opened if has_tables else None
    except sqlite3.Error as error:
        raise Refused(f"{path} could not be read: {error}") from None


def _failed_turn(home: str, after: float) -> dict[str, str]:
    """Returns the reason for the last failed turn in errors.log, if it came `after` that time.

    A provider can accept the key and still refuse every turn, and so can Hermes itself.
    """
    if not (path := Path(home, "logs/errors.log")).is_file():
        return {}
    with path.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
        failures = _FAILED_TURN.findall(log.read().decode(errors="replace"))
    for moment, thousandths, of_model, of_hermes in failures[-1:]:
        with contextlib.suppress(ValueError):
            if time.mktime(time.strptime(moment, "%Y-%m-%d %H:%M:%S")) + int(thousandths) / 1000 > after:
                return {"failed_turn": of_model, "crashed_turn": of_hermes}
    return {}


def recent(home: str, since: float) -> dict[str, Any]:
    """Returns the time of a person's `last_message`, and the reason if the last turn `since` then failed."""
    asked = answered = None
    with database(home) as opened:
        if opened:
            (asked,) = opened.execute(
                _NEWEST.format(f"role = 'user' AND source NOT IN {_NOT_PEOPLE}")
            ).fetchone()
            (answered,) = opened.execute(_NEWEST.format("finish_reason IN ('stop', 'tool_calls')")).fetchone()
    return {
        "last_message": asked and min(float(asked), time.time()),
        **_failed_turn(home, max(since, answered or 0)),
    }
