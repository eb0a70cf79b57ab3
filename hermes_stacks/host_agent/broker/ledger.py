"""The broker's record of calls, spending and requests, in SQLite. The days are in UTC."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker.records import state_folder
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import users

FILE, FORMAT = "ledger.db", 1
KEPT_DAYS = 90  # of calls and requests. The totals of each day stay.
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
PERIODS = ("monthly", "daily")  # the month first, since waiting for the next day would not help then
_COUNTS = ", ".join(f"{name} INTEGER DEFAULT 0" for name in TOKENS)
# An open call's cost is what was reserved for it. A cost of NULL is unknown.
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS calls (
        id INTEGER PRIMARY KEY, time REAL, host TEXT, model TEXT, state TEXT, cost REAL, {_COUNTS});
    CREATE INDEX IF NOT EXISTS open_calls ON calls (time) WHERE state = 'open';
    CREATE TABLE IF NOT EXISTS days (
        day TEXT, model TEXT, calls INTEGER, cost REAL, unpriced_tokens INTEGER, {_COUNTS},
        PRIMARY KEY (day, model));
    CREATE TABLE IF NOT EXISTS requests (
        hour INTEGER, host TEXT, outcome TEXT, count INTEGER, time REAL, PRIMARY KEY (hour, host, outcome));
    PRAGMA user_version = {FORMAT};
"""
_SUMMED = ("calls", "cost", "unpriced_tokens", *TOKENS)
_ADD_TO_DAY = f"""
    INSERT INTO days SELECT date(time, 'unixepoch'), model, 1, coalesce(cost, 0),
        (cost IS NULL) * ({" + ".join(TOKENS)}), {", ".join(TOKENS)} FROM calls WHERE id = ?
    ON CONFLICT (day, model) DO UPDATE SET
        {", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMMED)}
"""


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def spent(database: sqlite3.Connection) -> dict[str, float]:
    """Returns what is settled for this day and this month, and what is `reserved` for open calls."""
    today, total = day_of(time.time()), "SELECT total(cost) FROM"
    (found,) = database.execute(
        f"SELECT ({total} days WHERE day = ?1), ({total} days WHERE day BETWEEN ?2 AND ?2 || '-31'),"
        f" ({total} calls WHERE state = 'open')",
        (today, today[:7]),
    )
    return dict(zip(("daily", "monthly", "reserved"), found))


def is_capped(budget: Mapping[str, Any]) -> bool:
    return any(period in budget for period in PERIODS)


def used_up(budget: Mapping[str, Any], spent: Mapping[str, float], reserved: float = 0) -> str | None:
    """Names the period whose cap is reached, if any."""
    return next((each for each in PERIODS if each in budget and spent[each] + reserved >= budget[each]), None)


class Ledger:
    """The writing side, which only the broker has."""

    def __init__(self, folder: Path) -> None:
        self.database, self._pruned = sqlite3.connect(folder / FILE), ""
        if self.database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise Refused("a later hermes-stacks has written the ledger")
        self.database.executescript(_SCHEMA)
        left = self.database.execute("SELECT id, cost FROM calls WHERE state = 'open'").fetchall()
        for call, cost in left:  # by a broker that was killed
            self.settle(call, {}, cost, is_estimate=True)

    def open_call(self, host: str, model: str, reserved: float | None) -> int:
        with self.database:
            row = (time.time(), host, model, reserved)
            sql = "INSERT INTO calls (time, host, model, cost, state) VALUES (?, ?, ?, ?, 'open')"
            return self.database.execute(sql, row).lastrowid or 0

    def cancel(self, call: int) -> None:
        with self.database:
            self.database.execute("DELETE FROM calls WHERE id = ?", (call,))

    def settle(self, call: int, usage: Mapping[str, int], cost: float | None, *, is_estimate: bool) -> None:
        """Closes a call. `usage` counts the cached tokens among the input too, and the ledger does not."""
        given, *others = (usage.get(name, 0) for name in TOKENS)
        row = ("estimated" if is_estimate else "counted", cost, given - sum(others[1:]), *others, call)
        with self.database:
            columns = ", ".join(f"{name} = ?" for name in ("state", "cost", *TOKENS))
            self.database.execute(f"UPDATE calls SET {columns} WHERE id = ?", row)
            self.database.execute(_ADD_TO_DAY, (call,))

    def count_request(self, host: str, outcome: str) -> None:
        """Adds to the hour's count. So however many requests the agent sends, they push out no record."""
        now = time.time()
        with self.database:
            self.database.execute(
                "INSERT INTO requests VALUES (?, ?, ?, 1, ?)"
                " ON CONFLICT (hour, host, outcome) DO UPDATE SET count = count + 1",
                (int(now // 3600), host, outcome, now),
            )
            for table in ("calls", "requests") if self._pruned != day_of(now) else ():
                self.database.execute(f"DELETE FROM {table} WHERE time < ?", (now - KEPT_DAYS * 86400,))
            self._pruned = day_of(now)


def rows(policy: str, sql: str, *values: Any) -> list[dict[str, Any]]:
    return read(policy, lambda database: list(map(dict, database.execute(sql, values)))) or []


def read(policy: str, query: Callable[[sqlite3.Connection], Any]) -> Any:
    """Runs a query on a stack's ledger, as the user who owns it. Returns None if there is none."""
    if not os.path.lexists(path := Path(state_folder(policy), FILE)):
        return None

    def answer() -> dict[str, Any]:
        try:
            opened = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=10)
            opened.row_factory = sqlite3.Row
            with contextlib.closing(opened):
                return {"rows": query(opened)}
        except sqlite3.Error as error:
            return {"error": str(error)}

    found = users.as_user(path.parent.stat().st_uid, answer)
    if "error" in found:
        raise Refused(f"the ledger {path} could not be read: {found['error']}")
    return found["rows"]
