"""What the agent did, by Hermes's records and by the broker's ledger. Secrets are masked."""

from __future__ import annotations

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker import ledger
from hermes_stacks.host_agent.observe import activity, fleet
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.protocol import Event, Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask

MOST, LONGEST = 20_000, 4000  # messages or model calls, and characters of one
_READ = 4 * LONGEST  # masked before it is cut, so that no half of a secret stays
_KINDS: dict[str, Any] = {"cronjob": "job", "memory": "memory", "skill_manage": "skill"}
_PADDING = re.compile(r"(?:\s|\\[nrt]){40,}")  # which would push the rest of a command out of sight
_FAILED = re.compile(r'"success": false|"error": "[^"]')
# Compacting a conversation copies some of its messages, with their times.
_MESSAGES = f"""
    SELECT min(messages.id), timestamp, role, source, user_id, substr(content, 1, {_READ}) AS content,
        tool_calls, tool_call_id
    FROM messages JOIN sessions ON sessions.id = session_id WHERE timestamp >= ?
    GROUP BY role, timestamp, tool_call_id, length(content), substr(content, 1, 100)
    ORDER BY timestamp DESC, 1 DESC LIMIT {MOST}
"""
_BY_DAY = """
    SELECT day, total(cost) AS cost, total(unpriced_tokens) AS unpriced FROM days WHERE day >= ? GROUP BY day
"""
_REFUSALS = {
    "budget": "the budget was used up",
    "unpriced": "the budget has no price for it",
    "unmetered": "a budget cannot meter it",
    "foreign key": "it had a key that is not the stack's",
    "host": "it named another host",
    "action": "the agent may not do that there",
    "size": "it was too large",
    "fault": "the broker failed",
}


def _tool_calls(row: sqlite3.Row, results: dict[str, str]) -> Iterator[Event]:
    with contextlib.suppress(ValueError, TypeError, LookupError):
        for call in json.loads(row["tool_calls"] or "[]"):
            named = call.get("function", call)
            name, arguments = str(named["name"]), named.get("arguments", "")
            with contextlib.suppress(ValueError, TypeError):  # for text without the model's escapes
                arguments = json.loads(arguments)
            text = _PADDING.sub("  ", json.dumps(arguments, ensure_ascii=False))[:_READ]
            result = results.get(call.get("id"), "")
            is_refused = name in _KINDS and bool(_FAILED.search(result))
            yield Event(row["timestamp"], _KINDS.get(name, "tool"), "hermes", name, text, is_refused)


def _messages(rows: list[sqlite3.Row]) -> Iterator[Event]:
    results = {row["tool_call_id"]: str(row["content"]) for row in rows if row["role"] == "tool"}
    for row in reversed(rows):
        text, source = str(row["content"] or ""), row["source"]
        if row["role"] == "user" and source == "cron":
            yield Event(row["timestamp"], "job", "hermes", "a job asks", text)
        elif row["role"] == "user":
            who = f"{row['user_id']} on {source}" if row["user_id"] else str(source)
            yield Event(row["timestamp"], "message", "hermes", f"from {who}", text)
        elif row["role"] == "assistant":
            if text.strip():
                yield Event(row["timestamp"], "message", "hermes", f"to {source}", text)
            yield from _tool_calls(row, results)


def _changed_files(home: Path, since: float) -> Iterator[Event]:
    """Yields the runs of jobs, and the last change of memory and skills. Not all of those have a message."""
    names = {}
    with contextlib.suppress(Refused, TypeError, LookupError):
        names = {job["id"]: job["name"] for job in files.read_json(home / "cron/jobs.json")["jobs"]}
    for pattern in ("cron/output/*/*.md", "memories/*.md", "skills/**/SKILL.md"):
        for path in home.glob(pattern):
            moment = path.lstat().st_mtime
            if moment < since or path.is_relative_to(home / "skills/hermes-stacks"):
                continue
            if pattern.startswith("cron"):
                job = path.parent.name
                yield Event(moment, "job", "hermes", str(names.get(job, job)), "ran")
            else:
                kind: Any = "memory" if pattern.startswith("memories") else "skill"
                yield Event(moment, kind, "hermes", str(path.relative_to(home)), "was last changed")


def _of_hermes(stack: Claimed, since: float) -> dict[str, Any]:
    stack.become_account()
    with activity.database(stack.home) as database:
        if database:
            database.row_factory = sqlite3.Row
        rows = database.execute(_MESSAGES, (since,)).fetchall() if database else []
    events = [*_messages(rows), *_changed_files(Path(stack.home), since)]
    return {
        "events": [each for each in events if isinstance(each.time, (int, float))],
        "cut": len(rows) == MOST,
    }


def _of_ledger(policy: str, since: float) -> Iterator[Event]:
    for row in ledger.rows(
        policy, f"SELECT * FROM calls WHERE time >= ? ORDER BY time DESC LIMIT {MOST}", since
    ):
        given, made, *cached = (row[name] for name in ledger.TOKENS)
        text = f"{given + sum(cached):,} tokens in ({cached[0]:,} from the cache) and {made:,} out"
        notes = {"open": "under way; the cost is what is reserved", "estimated": "its usage was not reported"}
        text = notes.get(row["state"], text if given or made or any(cached) else "a request")
        yield Event(
            row["time"], "model", "broker", row["model"], f"{row['host']}: {text}", cost_usd=row["cost"]
        )
    for row in ledger.rows(policy, "SELECT * FROM requests WHERE time >= ?", since - since % 3600):
        outcome, host = row["outcome"], row["host"] or "another host"
        text = f"{outcome}, counted by the hour"
        text = f"{_REFUSALS[outcome]}; counted by the hour" if outcome in _REFUSALS else text
        yield Event(row["time"], "connection", "broker", host, text, outcome in _REFUSALS, row["count"])


def take(policy: str, home: str, account: str | None, since: float) -> dict[str, Any]:
    """Returns the `events`, the `spending` by day, and the `gaps` in them."""
    stack = Claimed(policy, home, account, {})
    found = fleet.side_by_side({"hermes": partial(_of_hermes, stack, since)}, 300)["hermes"]
    metered = list(_of_ledger(policy, since)) if account else []
    gaps = [f"Hermes's records could not be read: {found['error']}"] if "error" in found else []
    gaps += [f"Only the newest {MOST:,} of Hermes's messages are listed."] * bool(found.get("cut"))
    if sum(event.kind == "model" for event in metered) == MOST:
        gaps.append(f"Only the newest {MOST:,} model calls are listed.")
    mask = Mask(known_secrets(policy, home))

    def masked(event: Event) -> Event:
        text = mask(event.text)
        return event._replace(
            subject=mask(event.subject)[:200],
            text=text[:LONGEST] + " [the rest is cut off]" * (len(text) > LONGEST),
        )

    return {
        "events": [masked(Event(*each)) for each in (*found.get("events", ()), *metered)],
        "spending": ledger.rows(policy, _BY_DAY, ledger.day_of(since)) if account else [],
        "gaps": gaps,
    }
