"""Decides the steps of an update. No I/O: `preview` prints what `up` then runs."""

from dataclasses import dataclass
from typing import Literal

Step = Literal[
    "download",
    "wait for its turn",
    "let turns finish",
    "stop",
    "apply roles",
    "copy data",
    "stage files",
    "renew the broker",
    "rehearse",
    "switch",
    "switch and start",
    "prove",
    "start",
    "narrow the allowlist",
    "check the live agent",
    "commit",
]
_WHAT_GOES = "with what the agent installed in it. The workspace stays."


@dataclass(frozen=True, kw_only=True)
class Situation:
    """All that the steps depend on. situation.py works it out from a plan and an observation."""

    had_gateway: bool = False
    has_gateway: bool = False
    is_live: bool = False
    """Whether a gateway runs now."""
    is_paused: bool = False
    roles_need_a_stop: bool = False
    roles_restart_something: bool = False
    """Whether they restart something that a running turn may be using."""
    allowlist_changes: bool = False
    """Whether the old agent needs a host or a port that the new one must not have."""
    copies_data: bool = False
    files_are_roots: bool = False
    """Whether root owns config.yaml and .env, so that staged copies can safely be mounted on them."""
    database_versions: tuple[str, ...] = ()
    """Empty while Hermes stays the same. Else the version whose databases to save, and any to put back."""
    replaces_sandbox: bool = False
    has_sandbox: bool = False
    """Whether a live sandbox may hold something that the agent installed."""
    has_later_checks: bool = False
    has_broker: bool = False
    """Whether a service holds keys that the rehearsal needs: the broker, or git's ssh-agent."""
    only_the_broker_changes: bool = False
    """Whether all that differs is in the keys, the budget or the state, and the running agent is sound."""


def steps_for(situation: Situation) -> list[Step]:
    steps: list[Step] = []
    is_live, stops_early = situation.is_live, situation.roles_need_a_stop
    take_turn: list[Step] = ["wait for its turn", "let turns finish"] if is_live else []
    later: list[Step] = ["check the live agent"] if situation.has_later_checks else []
    if stops_early:
        steps += ["download", *take_turn, "stop"] if is_live else ["stop"]
    elif is_live and situation.roles_restart_something:
        steps.append("let turns finish")
    steps += (
        ["apply roles", "copy data", "stage files"]
        if situation.copies_data
        else ["apply roles", "stage files"]
    )
    # Another version of Hermes could migrate the live databases, so it is never rehearsed.
    if is_live and situation.files_are_roots and not (stops_early or situation.database_versions):
        steps += ["renew the broker", "rehearse"] if situation.has_broker else ["rehearse"]
        if situation.only_the_broker_changes:
            return [*steps, *later, "commit"]
        steps += [*take_turn, "switch and start"]
    else:
        steps += [*([] if stops_early else take_turn), "switch", "prove", "start"]
    if is_live and situation.allowlist_changes and not stops_early:
        steps.append("narrow the allowlist")
    return [*steps, *later, "commit"]


def interruptions(situation: Situation) -> list[str]:
    """Says in sentences what the steps cost the agent's users."""
    found = []
    if situation.had_gateway and not situation.has_gateway:
        found.append("The gateway is stopped and removed.")
    elif "rehearse" in (steps := steps_for(situation)):
        found += ["The gateway restarts, once a running turn has finished."] * ("switch and start" in steps)
    elif situation.is_live:
        found.append("The gateway is stopped while the host is changed and proven.")
    elif situation.had_gateway and not situation.is_paused:
        found.append("The gateway is started.")
    if situation.has_sandbox and situation.replaces_sandbox:
        found.append(f"The sandbox is replaced, {_WHAT_GOES}")
    return found


def described(situation: Situation) -> dict[str, list[str]]:
    """Returns the update's part of the JSON output."""
    return {"steps": list(steps_for(situation)), "interruptions": interruptions(situation)}


def possible_interruptions(*, has_gateway: bool, has_sandbox: bool) -> list[str]:
    """Says what an update may cost, where the host was not asked."""
    found = ["The gateway may be stopped while the host is changed and proven."] if has_gateway else []
    return found + ([f"The sandbox may be replaced, {_WHAT_GOES}"] if has_sandbox else [])
