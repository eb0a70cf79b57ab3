"""Decides from a series of looks at a stack what to tell, and when. No I/O."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from hermes_stacks.host_agent.alerts.record import Record
from hermes_stacks.host_agent.observe.health import Problem

# A restart or a blip is over before a problem has been seen so often. The looks are then 30 s apart.
_SIGHTINGS, _WITHIN_SECONDS = 3, 15 * 60
_OF_DEEP_LOOKS = ("model", "sandbox_dead", "unseen")  # they may be seen a minute later, so two are enough
_GONE_SECONDS = 45  # two looks
# A problem that is back within an hour is unsteady, and is over only after a longer time.
_REMEMBERED_SECONDS, _UNSTEADY_GONE_SECONDS = 3600, 30 * 60
_MOST_OF_A_TOPIC = 5  # the agent can make any number of jobs and files
_WARNING_SHARE = 0.8
_UNSTEADY = "It comes and goes, so the next word of it comes once it has been gone for 30 minutes."


class Alert(NamedTuple):
    kind: str
    """Apprise's word for it: `failure`, `success`, `warning` or `info`."""
    title: str
    body: str


@dataclass
class Tracked:
    topic: str
    cause: str
    seen: list[float] = field(default_factory=list)
    """When it was last seen, a few times."""
    is_present: bool = False
    is_told: bool = False
    ended: float = 0
    """When its end was last told."""

    @property
    def gone_seconds(self) -> int:
        return _UNSTEADY_GONE_SECONDS if self.ended else _GONE_SECONDS


def _tracked(record: Record) -> dict[str, Tracked]:
    return {key: Tracked(**fields) for key, fields in record.problems.items()}


def is_well(record: Record) -> bool:
    """Tells whether the heartbeat is due. That it has failed must not keep it from being tried."""
    others = (each for each in _tracked(record).values() if each.topic != "heartbeat_unsent")
    return not any(each.is_told and each.is_present for each in others)


def needs_a_deep_look(record: Record) -> bool:
    """Tells whether a look without the model and the sandbox would take a problem for gone."""
    return any(
        each.topic in _OF_DEEP_LOOKS and (each.is_present or each.is_told)
        for each in _tracked(record).values()
    )


def is_in_doubt(record: Record) -> bool:
    """Tells whether a problem seems to have begun or ended, so that the next look should come early."""
    return any(each.is_present != each.is_told for each in _tracked(record).values())


def _by_key(problems: Iterable[Problem], tracked: Mapping[str, Tracked]) -> dict[str, Problem]:
    """Names each problem. Beyond a few of one topic, the rest count as one."""
    counts, found = Counter(each.topic for each in tracked.values()), dict[str, Problem]()
    for problem in problems:
        if (key := f"{problem.topic}: {problem.subject}") not in tracked:
            counts[problem.topic] += 1
            if counts[problem.topic] > _MOST_OF_A_TOPIC:
                key = problem.topic
                problem = problem._replace(cause=f"{problem.cause}, and perhaps more of the kind")
        found.setdefault(key, problem)
    return found


def after_look(
    record: Record, name: str, problems: Iterable[Problem], now: float, *, sees_all: bool
) -> list[Alert]:
    """Updates the record with what a look found, and returns the alerts that are due.

    Unless it `sees_all`, nothing counts as over: a stopped gateway, for one, hides its platforms' problems.
    """
    tracked = {
        key: each
        for key, each in _tracked(record).items()
        if each.is_told or now - max(each.ended, *each.seen) < _REMEMBERED_SECONDS
    }
    present, begun, ended = _by_key(problems, tracked), [], []
    for key, problem in present.items():
        each = tracked.setdefault(key, Tracked(problem.topic, problem.cause))
        each.seen = [*(moment for moment in each.seen if now - moment < _WITHIN_SECONDS), now][-_SIGHTINGS:]
        if not each.is_told and len(each.seen) >= _SIGHTINGS - (each.topic in _OF_DEEP_LOOKS):
            each.is_told, each.cause = True, problem.cause
            begun.append(f"- {problem.cause}\n  fix: {problem.fix}" + f"\n  {_UNSTEADY}" * bool(each.ended))
    for key, each in tracked.items():
        each.is_present = key in present
        # A clock that was set back must not keep a problem open.
        if (
            each.is_told
            and sees_all
            and not each.is_present
            and abs(now - each.seen[-1]) >= each.gone_seconds
        ):
            each.is_told, each.ended, each.seen = False, now, [0]
            ended.append(f"- no longer: {each.cause}")
    record.problems = {key: asdict(each) for key, each in tracked.items()}
    standing = (
        "has other problems still" if any(each.is_told for each in tracked.values()) else "is well again"
    )
    alerts = [Alert("success", f"{name} {standing}", "\n".join(ended))] if ended else []
    return alerts + ([Alert("failure", f"{name} has a problem", "\n".join(begun))] if begun else [])


def forget_doubts(record: Record) -> None:
    """Drops the sightings of what has not been told. An update may have been their cause, or their cure."""
    for fields in record.problems.values():
        fields.update({} if fields["is_told"] else {"seen": [0], "is_present": False})


def budget_warnings(
    record: Record, name: str, budget: Mapping[str, Mapping[str, float]], now: float
) -> list[Alert]:
    """Warns once a period of a budget that is nearly used up. One that is used up is a problem."""
    alerts = []
    for period, each in budget.items():
        span = time.strftime("%Y-%m-%d" if period == "daily" else "%Y-%m", time.gmtime(now))
        mark = f"{span} {each['limit']}"
        if (
            each["left"]
            and each["spent"] >= _WARNING_SHARE * each["limit"]
            and record.budgets.get(period) != mark
        ):
            record.budgets[period] = mark
            body = (
                f"- it has spent ${each['spent']:,.2f} of ${each['limit']:,.2f}, and stops at that\n"
                f"  fix: see `hermes-stacks activity {name}`, or raise `budget.{period}` and run `up`"
            )
            alerts.append(
                Alert("warning", f"{name} has used {_WARNING_SHARE:.0%} of its {period} budget", body)
            )
    return alerts
