"""How a stack stands on its host, in one answer."""

from __future__ import annotations

from typing import Any

from . import claims, generations, home, running, snapshot


def take(policy: str, hermes_home: str, account: str | None, with_roles: bool) -> dict[str, Any]:
    """`with_roles` adds the state of what the roles own, which takes a command for each thing."""
    record = generations.current_record(policy)
    applied = record.get("prepared", {}).get("applied", []) if record and with_roles else []
    paths = [f"{hermes_home}/config.yaml", f"{hermes_home}/.env", *home.policy_files(policy)]
    return {
        "generation": record,
        "numbers": generations.numbers(policy),
        "roles": claims.applied_roles(policy),
        "files": home.read(paths),
        "snapshot": snapshot.take([item for each in applied for item in each["owned"]]),
        "stamp": running.stamp_state(policy),
        "gateway": running.gateway_state(policy) if account else "",
        "connected": running.connected_platforms(hermes_home),
    }
