"""Turns, tokens and cost by day and model, from the broker's ledger and from Hermes's database.

Hermes keeps one running total for each conversation and model. A total that spans several days is divided
among them by the number of the model's answers on each.
"""

from __future__ import annotations

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from hermes_stacks.host_agent.broker import ledger
from hermes_stacks.host_agent.broker.ledger import TOKENS
from hermes_stacks.host_agent.observe import activity, fleet
from hermes_stacks.host_agent.observe.fleet import Claimed

_MICRO = 10**6  # a cost is counted in millionths of a dollar, so that its parts add up
_COLUMNS = ", ".join(
    [
        *(f"coalesce({name}, 0) AS {name}" for name in TOKENS),
        f"coalesce(estimated_cost_usd, 0) * {_MICRO} AS cost",
    ]
)
_SUMMED = (*TOKENS, "cost")
AMOUNTS = ("turns", *TOKENS, "unpriced_tokens", "estimated_cost_usd")
_METERED = (
    f"SELECT day, model, {', '.join(TOKENS)}, unpriced_tokens, round(cost, 6) AS estimated_cost_usd FROM days"
)
_BY_MODEL = (
    f"SELECT session_id, model, task, cost_status, first_seen, last_seen, {_COLUMNS} FROM session_model_usage"
)
_SESSIONS = f"SELECT id, source, model, cost_status, started_at, {_COLUMNS} FROM sessions"
# Compacting a conversation copies some of its messages, with their times.
_MESSAGES = """
    SELECT min(id), session_id, role, timestamp FROM messages
    WHERE role IN ('user', 'assistant') AND NOT coalesce(observed, 0)
    GROUP BY role, timestamp, length(content), substr(content, 1, 100)
"""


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
                total["days"][ledger.day_of(moment)] += 1
            elif session["source"] != "subagent":
                found[ledger.day_of(moment), total["model"]]["turns"] += 1
        for total in totals:
            days = total["days"] or Counter([ledger.day_of(total["last_seen"] or session["started_at"])])
            is_unpriced = total["cost_status"] != "included" and not total["cost"]
            for name in _SUMMED:
                for day, share in _divided(total[name], days):
                    found[day, total["model"]][name] += share
                    found[day, total["model"]]["unpriced_tokens"] += share * (is_unpriced and name != "cost")
    return found


def _bare(model: str) -> str:
    """Returns a model's name as it is in both records. Hermes adapts its spelling to the provider."""
    return model.rpartition("/")[2].lower().replace(".", "-")


def _joined(counted: list[dict[str, Any]], metered: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the ledger's rows with Hermes's turns, and Hermes's rows for what the ledger does not cover."""
    rows: dict[tuple[str, str], dict[str, Any]] = {
        (row["day"], row["model"]): row | {"turns": 0, "source": "ledger"} for row in metered
    }
    names, days = {_bare(row["model"]): row["model"] for row in metered}, {row["day"] for row in metered}
    for row in counted:
        day, model = row["day"], row["model"]
        name = model if any(each["model"] == model for each in metered) else names.get(_bare(model))
        if name is None or day not in days:
            rows[day, model] = row | {"source": "hermes"}
            continue
        empty: dict[str, Any] = row | dict.fromkeys(AMOUNTS, 0) | {"model": name, "source": "ledger"}
        own = rows.setdefault((day, name), empty)
        own["turns"] += row["turns"]
        # On its first day, the ledger lacks what was used before the broker started.
        if day == min(days) and sum(row[kind] for kind in TOKENS) > sum(own[kind] for kind in TOKENS):
            own.update(row, model=name, turns=own["turns"], source="hermes")
    return [row for _, row in sorted(rows.items())]


def _of(stack: Claimed, first_day: str, last_day: str) -> dict[str, Any]:
    metered = ledger.rows(stack.policy, _METERED) if stack.account else []
    stack.become_account()
    with activity.database(stack.home) as database:
        found = _tally(database) if database else {}
    counted = [
        {"day": day, "model": str(model)[:200]}
        | {name: sums[name] for name in ("turns", *TOKENS, "unpriced_tokens")}
        | {"estimated_cost_usd": sums["cost"] / _MICRO}
        for (day, model), sums in sorted(found.items())
        if any(sums.values())
    ]
    return {"usage": [row for row in _joined(counted, metered) if first_day <= row["day"] <= last_day]}


def take(project: str, policies: dict[str, str], first_day: str, last_day: str) -> dict[str, Any]:
    """Returns the usage of each stack that has its files here, by name. The days are in UTC."""
    stacks = fleet.claimed(project, policies)
    return fleet.side_by_side(
        {name: partial(_of, each, first_day, last_day) for name, each in stacks.items()}, 300
    )
