"""Reports the state of a stack on its host, in one answer."""

from __future__ import annotations

from functools import partial
from typing import Any

from hermes_stacks.host_agent.observe import access, fleet, live
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import GATEWAY, Finding, PlanRecord, gateway_unit
from hermes_stacks.host_agent.system import hermes, processes, users
from hermes_stacks.host_agent.update import (
    agent_files,
    claims,
    generations,
    home,
    own_archive,
    running,
    seals,
    services,
    snapshot,
)


def _faults(
    policy: str, hermes_home: str, account: str | None, plan: PlanRecord, unit: dict[str, str]
) -> dict[str, list[Finding]]:
    if account and not users.exists(account):
        topics = ("seals", "readers", "data", "gateway", "agent", "services")
        return {topic: [Finding("missing", "the account")] for topic in topics}
    unfinished = [Finding("unfinished", "a restore")] if home.is_being_restored(policy) else []
    others = [each for each in plan.service_records if each.name != GATEWAY]
    return {
        "seals": seals.faults(policy, hermes_home, account),
        "readers": access.readers(policy, hermes_home, account, plan.ports) if account else [],
        "data": access.data_faults(hermes_home, account) + unfinished,
        "agent": agent_files.faults(policy, hermes_home, account),
        "gateway": live.gateway_faults(policy, hermes_home, account, plan, unit) if account else [],
        "services": services.findings(policy, others, processes.unit_states([each.unit for each in others])),
    }


def take(
    policy: str, hermes_home: str, account: str | None, with_roles: bool, with_faults: bool
) -> dict[str, Any]:
    """Returns the state of the stack's generations, files and gateway.

    `with_roles` adds what the roles own and the sandboxes. `with_faults` tries out what runs.
    """
    record = generations.current_record(policy)
    applied = record.get("prepared", {}).get("applied", []) if record and with_roles else []
    paths = [f"{hermes_home}/config.yaml", f"{hermes_home}/.env", *home.policy_files(policy)]
    plan = PlanRecord.of(record)
    broken = plan.sandbox.get("broken")
    (unit,) = processes.unit_states([gateway_unit(policy)]).values() if account else [{}]
    return {
        "generation": record,
        "numbers": generations.numbers(policy),
        "roles": claims.applied_roles(policy),
        "files": home.read(paths) | own_archive.installed(policy),
        "snapshot": snapshot.take([item for each in applied for item in each["owned"]]),
        "stamp": running.stamp_state(policy),
        "gateway": unit.get("ActiveState", ""),
        "paused": running.is_paused(policy),
        "platforms": GatewayState(hermes_home, unit["MainPID"]).platforms if account else {},
        "sandboxes": running.broken_sandboxes(policy, account, broken) if broken and with_roles else [],
        "faults": _faults(policy, hermes_home, account, plan, unit) if with_faults else {},
    }


def _for_drift(
    policy: str, owner: str, account: str | None, hermes_home: str, claimed: list[str], hermes_command: str
) -> dict[str, Any]:
    return {
        "observation": take(policy, hermes_home, account, with_roles=True, with_faults=True),
        "missing": claims.missing(policy, owner, claimed),
        "hermes_version": hermes.locate(hermes_command, account).get("version", "") if hermes_command else "",
        "copies_are_intact": generations.copies_are_intact(policy, generations.current(policy)),
        "kept": generations.kept_secret_files(policy, generations.current(policy)),
    }


def for_drift(stacks: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Answers for many stacks what a refresh asks of each. The values are `_for_drift`'s arguments."""
    return fleet.in_batches({name: partial(_for_drift, **asked) for name, asked in stacks.items()}, 300)
