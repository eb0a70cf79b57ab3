"""Turns, tokens and cost by day and model, from Hermes's database.

Hermes keeps one running total for each conversation and model. A total that spans several days is divided
among them by the number of the model's answers on each.
"""

from __future__ import annotations

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from hermes_stacks.host_agent.observe import activity, fleet
from hermes_stacks.host_agent.observe.fleet import Claimed

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_MICRO = 10**6  # a cost is counted in millionths of a dollar, so that its parts add up
_AMOUNTS = ", ".join(
    [
        *(f"coalesce({name}, 0) AS {name}" for name in TOKENS),
        f"coalesce(estimated_cost_usd, 0) * {_MICRO} AS cost",
    ]
)
_SUMMED = (*TOKENS, "cost")
_BY_MODEL = (
    f"SELECT session_id, model, task, cost_status, first_seen, last_seen, {_AMOUNTS} FROM session_model_usage"
)
_SESSIONS = f"SELECT id, source, model, cost_status, started_at, {_AMOUNTS} FROM sessions"
# Compacting a conversation copies some of its messages, with their times.
_MESSAGES = """
    SELECT min(id), session_id, role, timestamp FROM messages
    WHERE role IN ('user', 'assistant') AND NOT coalesce(observed, 0)
    GROUP BY role, timestamp, length(content), substr(content, 1, 100)
"""


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def _divided(amount: float, weights: Counter[str]) -> Iterator[tuple[str, int]]:
    whole, reached, given = sum(weights.values()), 0, 0
    for day, weight in sorted(weights.items()):
        reached += weight
        yield day, (share := round(amount * reached / whole) - given)
        given += share


def _totals_of(session: sqlite3.Row, recorded: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns a conversation's totals by model, plus one for any usage that they do not cover.

    Earlier versions of Hermes counted only for the conversation as a whole.
    """
    own = [total for total in recorded if not total["task"]]
    rest = {name: max(0, round(session[name] - sum(total[name] for total in own))) for name in _SUMMED}
    if own and not any(rest.values()):
        return recorded
    span = {"first_seen": session["started_at"], "last_seen": session["started_at"]}
    named = {"model": session["model"] or "unknown", "task": "", "cost_status": session["cost_status"]}
    return [*recorded, rest | span | named]


def _in_use(totals: list[dict[str, Any]], moment: float) -> dict[str, Any]:
    def distance(total: dict[str, Any]) -> tuple[float, float]:
        first, last = total["first_seen"] or 0, total["last_seen"] or 0
        return max(first - moment, moment - last, 0), last - first

    return min((total for total in totals if not total["task"]), key=distance)


def _tally(database: sqlite3.Connection) -> dict[tuple[str, str], Counter[str]]:
    database.row_factory = sqlite3.Row
    database.execute("BEGIN")  # so that the three tables are of one moment
    recorded, messages = defaultdict(list), defaultdict(list)
    for row in database.execute(_BY_MODEL):
        recorded[row["session_id"]].append(dict(row))
    for row in database.execute(_MESSAGES):
        messages[row["session_id"]].append((row["role"], row["timestamp"]))
    found: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for session in database.execute(_SESSIONS):
        totals = [total | {"days": Counter[str]()} for total in _totals_of(session, recorded[session["id"]])]
        for role, moment in messages[session["id"]]:
            total = _in_use(totals, moment)
            if role == "assistant":
                total["days"][_day(moment)] += 1
            elif session["source"] != "subagent":
                found[_day(moment), total["model"]]["turns"] += 1
        for total in totals:
            days = total["days"] or Counter([_day(total["last_seen"] or session["started_at"])])
            is_unpriced = total["cost_status"] != "included" and not total["cost"]
            for name in _SUMMED:
                for day, share in _divided(total[name], days):
                    found[day, total["model"]][name] += share
                    found[day, total["model"]]["unpriced_tokens"] += share * (is_unpriced and name != "cost")
    return found


def _of(stack: Claimed, first_day: str, last_day: str) -> dict[str, Any]:
    stack.become_account()
    with activity.database(stack.home) as database:
        found = _tally(database) if database else {}
    rows = [
        {"day": day, "model": str(model)[:200]}
        | {name: sums[name] for name in ("turns", *TOKENS, "unpriced_tokens")}
        | {"estimated_cost_usd": sums["cost"] / _MICRO}
        for (day, model), sums in sorted(found.items())
        if first_day <= day <= last_day and any(sums.values())
    ]
    return {"usage": rows}


def take(project: str, policies: dict[str, str], first_day: str, last_day: str) -> dict[str, Any]:
    """Returns the usage of each stack that has its files here, by name. The days are in UTC."""
    stacks = fleet.claimed(project, policies)
    return fleet.side_by_side(
        {name: partial(_of, each, first_day, last_day) for name, each in stacks.items()}, 300
    )
