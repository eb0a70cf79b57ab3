"""What the agent's own jobs may be. The patches hold Hermes to it, and `status` and `verify` its list.

The `limits` are `most`, a number of jobs, and `shortest`, in seconds.
"""

from __future__ import annotations

import re
from typing import Any

STACK_JOB = "stack-"  # how the id of one begins
BY_OPERATOR = "stack_operator"  # the key that marks a job from `hermes cron`
HELD = "hermes-stacks paused it: "
NO_OWN_JOBS = "the stack lets the agent have no jobs of its own"
_NOT_TO_CHOOSE = {
    **dict.fromkeys(("base_url", "provider", "model", "pinned"), "a model or an endpoint"),
    **dict.fromkeys(("script", "monitor_script", "interpreter"), "a program of the host"),
    "monitor_url": "an address for Hermes to fetch",
    "workdir": "a folder of the host",
}
_MINUTES_A_DAY = 24 * 60


def is_agents(job: dict[str, Any]) -> bool:
    return not (str(job.get("id")).startswith(STACK_JOB) or job.get(BY_OPERATOR))


def _cron_values(field: str, count: int) -> set[int]:
    values: set[int] = set()
    for part in field.split(","):
        found = re.fullmatch(r"(?:\*|([0-9]{1,2})(?:-([0-9]{1,2}))?)(?:/([1-9][0-9]?))?", part)
        if not found:
            return set(range(count))
        first, last, step = int(found[1] or 0), int(found[2] or count - 1), int(found[3] or 1)
        if found[1] and not (found[2] or found[3]):
            values.add(first)
        elif first < last:
            values.update(range(first, last + 1, step))
        else:  # Hermes's library takes 5-5 for all values, and lets 50-10 wrap around
            return set(range(count))
    return values


def shortest_gap(schedule: Any) -> float:
    """Returns the fewest seconds between two runs, at most a day. What cannot be read counts as often."""
    kind = schedule.get("kind") if isinstance(schedule, dict) else None
    if kind == "once":
        return _MINUTES_A_DAY * 60
    if kind == "interval" and isinstance(minutes := schedule.get("minutes"), (int, float)):
        return min(minutes, _MINUTES_A_DAY) * 60
    if kind != "cron" or len(fields := str(schedule.get("expr")).split()) != 5:  # a sixth is for seconds
        return 0
    times = sorted(60 * h + m for h in _cron_values(fields[1], 24) for m in _cron_values(fields[0], 60))
    times.append(times[0] + _MINUTES_A_DAY)
    return min(times[index + 1] - times[index] for index in range(len(times) - 1)) * 60


def how_often(limits: dict[str, int]) -> str:
    return f"once in {limits['shortest'] / 60:g} minutes"


def too_many_jobs(limits: dict[str, int]) -> str:
    return f"the stack lets the agent have at most {limits['most']} jobs of its own"


def forbidden_choice(fields: dict[str, Any], limits: dict[str, int]) -> str:
    """Returns why a job of the agent's cannot have these fields, or "" if it can."""
    for key, what in _NOT_TO_CHOOSE.items():
        if fields.get(key):
            return f"a job of the agent's cannot choose {what} (`{key}`)"
    # For that, Hermes starts a turn in another Hermes, which could schedule the next job.
    if "bot-chat" in f"{fields.get('deliver')} {fields.get('failure_deliver')}".lower():
        return "a job of the agent's cannot deliver to `bot-chat`"
    if "schedule" in fields and shortest_gap(fields["schedule"]) < limits["shortest"]:
        return f"a job of the agent's may run at most {how_often(limits)}"
    return ""


def broken_rules(jobs: list[dict[str, Any]], limits: dict[str, int]) -> dict[str, str]:
    """Returns the reason for each of the agent's active jobs that must not run, by id.

    If there are too many jobs, the first ones stay.
    """
    found, room = {}, limits["most"]
    for job in (job for job in jobs if is_agents(job) and job.get("enabled", True)):
        reason = forbidden_choice(job, limits) if limits["most"] else NO_OWN_JOBS
        if reason or not room:
            found[str(job.get("id"))] = reason or too_many_jobs(limits)
        else:
            room -= 1
    return found


def held_jobs(jobs: list[dict[str, Any]], limits: dict[str, int]) -> dict[str, str]:
    """Returns `broken_rules`, plus the jobs that were paused for breaking a rule and are still paused."""
    paused = {
        str(job.get("id")): str(job.get("paused_reason")) for job in jobs if not job.get("enabled", True)
    }
    held = {key: reason[len(HELD) :] for key, reason in paused.items() if reason.startswith(HELD)}
    return {**held, **broken_rules(jobs, limits)}
