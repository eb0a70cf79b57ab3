"""Puts findings into words. `status`, alerts, `drift` and the checks all take their sentences from here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hermes_stacks.host_agent.protocol import Finding, FindingKind

_UP = "run `hermes-stacks up {stack}`"
_RESTART = "run `hermes-stacks restart {stack}`"
_BACK_UP = "run `hermes-stacks backups {stack} --now`"
_POINT = f"point the name at this host, and {_UP}"


class _Wording(NamedTuple):
    predicate: str
    """Follows the subject. `{0}` and `{1}` are the finding's values."""
    fix: str = _UP
    is_outage: bool = False
    """Whether the gateway then answers nobody."""
    passes_with_update: bool = False
    """Whether an update or a restore that is under way may cause it for a while."""


def _outage(predicate: str) -> _Wording:
    return _Wording(predicate, _RESTART, is_outage=True)


WORDINGS: dict[FindingKind, _Wording] = {
    "stray_gateway": _Wording("is a gateway outside the unit", "run `hermes-stacks {stop} {stack}`"),
    "runs_while_paused": _Wording("runs, though the stack is paused", "run `hermes-stacks pause {stack}`"),
    "gateway_inactive": _outage("is {0}"),
    "disabled": _Wording("would not start after a reboot", passes_with_update=True),
    "gateway_frozen": _outage("is suspended, and answers nobody"),
    "gateway_unproven": _outage("was not started on the files of the last proof"),
    "gateway_out_of_tasks": _outage("has used up its TasksMax of {0}, and can start no turn"),
    "slice_out_of_tasks": _outage("is in {0}, whose TasksMax of {1} leaves no room for a turn"),
    "gateway_silent": _outage("has not reported to {0}: it is still starting, or serves another home"),
    "gateway_phase": _outage("is {0}"),
    "other_profiles": _outage("serves other profiles too"),
    "replaced_database": _outage("still has a state.db that was deleted or replaced, so no session is saved"),
    "replaced_folder": _outage("still has the folder that was at {0} when it started"),
    "listener_public": _Wording("listens on {0}, and not on loopback alone", _RESTART),
    "listener_silent": _Wording("does not answer on port {0}", _RESTART),
    "no_certificate": _Wording("has no valid certificate ({0})", _POINT),
    "site_not_served": _Wording("is not served: {0}", _POINT),
    "site_misrouted": _Wording("does not lead to the gateway", _POINT),
    "emergency_stop": _Wording("is on", "run `hermes-stacks hermes {stack} -- resume`"),
    "service_stopped": _Wording("is stopped, so {0}", passes_with_update=True),
    "service_silent": _Wording("does not serve its socket, so {0}", passes_with_update=True),
    "ledger_unreadable": _Wording("does not say what is spent: {0}", "read `hermes-stacks logs {stack}`"),
    "ledger_gone": _Wording(
        "was deleted, so spending is not recorded",
        "put it back if you can, and run `systemctl restart hermes-stacks.broker.{stack}` on the host",
    ),
    "broker_differs": _Wording("does not run with the stack's {0}", passes_with_update=True),
    "backup_failed": _Wording("failed: {0}", _BACK_UP),
    "backup_late": _Wording("has succeeded for {0} hours", _BACK_UP),
    "alerts_unsent": _Wording(
        "has not taken an alert: {0}",
        "unless it has an outage, set another URL and run `up`; try `hermes-stacks alerts {stack} --test`",
    ),
    "heartbeat_unsent": _Wording(
        "cannot be fetched: {0}", f"unless it has an outage, set another URL and {_UP}"
    ),
    "alerts_late": _Wording(
        "have not looked at it for {0} minutes",
        "run `systemctl restart 'hermes-stacks.alerts.*'` on the host",
    ),
    "move_unfinished": _Wording(
        "has not finished, so this host does not run the agent",
        "run `hermes-stacks move {stack} --to HOST` again, with that host",
    ),
    "firewall_gone": _Wording(
        "is gone, so it reaches the host and private networks", passes_with_update=True
    ),
    "sandbox_broken": _Wording("does not work: {0}"),
    "sandboxes_unknown": _Wording("cannot be looked at: {0}"),
    "sandbox_dead": _Wording("runs no command: {0}", passes_with_update=True),
    "hermes_closed": _Wording(
        "cannot start, since {0} is missing or closed to its account",
        f"{_UP}; repair a Hermes that you installed yourself",
        passes_with_update=True,
    ),
    "missing": _Wording("is missing"),
    "foreign": _Wording("is not in the stack"),
    "altered": _Wording("is not the stack's"),
    "unwritable": _Wording("cannot be written by Hermes"),
    "closed": _Wording("is closed to Hermes"),
    "damaged": _Wording(
        "is damaged",
        f"run `hermes-stacks restore {{stack}} BACKUP`; to do without it, delete it on the host and {_UP}",
    ),
    "locked": _Wording(
        "is locked by a process that does not let go", "end that process, which `lslocks` on the host names"
    ),
    "disk_full": _Wording("is full", "delete files, or {enlarge}"),
    "unfinished": _Wording("has not finished"),
    "placeholder_filled": _Wording("is not the empty placeholder that root keeps there"),
    "other_profile": _Wording("sends Hermes to another profile"),
    "job_paused": _Wording("is paused"),
    "job_altered": _Wording("has another {0}"),
    "cannot_be_kept": _Wording("cannot be kept: {0}"),
    "group_member": _Wording("is in the group {0}"),
    "reader": _Wording("can read {0}"),
    "open_socket": _Wording("lets any user act as {0}"),
}


def predicate(finding: Finding) -> str:
    return WORDINGS[finding.kind].predicate.format(*finding.values, "?", "?")


def sentence(finding: Finding) -> str:
    return f"{finding.subject} {predicate(finding)}"


def by_subject(findings: Iterable[Finding]) -> dict[str, str]:
    """Returns the findings in the form of drift: what is wrong with each thing."""
    return {finding.subject: predicate(finding) for finding in findings}
