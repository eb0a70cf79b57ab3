"""Converts generation record 1, of release 0.2.0."""

from __future__ import annotations

from typing import Any

_PROGRAMS = {
    "enter": "host_agent.launcher.enter",
    "mended_hermes": "host_agent.in_hermes.command_line",
    "bwrap_init": "host_agent.sandbox.bwrap_init",
    "scheduled_backup": "host_agent.backup.scheduled_backup",
    "bwrap_guard": "backends.bubblewrap.host.guard",
    "docker_guard": "backends.docker.host.guard",
    "apptainer_guard": "backends.singularity.host.guard",
    "ssh_pin": "backends.ssh.host.guard",
}


def _services(plan: dict[str, Any]) -> list[list[Any]]:
    """Lists the units that the release's roles wrote, in the fields of `protocol.Service`."""
    roles = {role["name"]: role["variables"] for role in plan["roles"]}
    gateway, backup = f"hermes-stacks-{plan['name']}.service", f"hermes-stacks.backup.{plan['name']}"
    found: list[list[Any]] = []
    if "hermes_gateway" in roles:
        found.append(["gateway", gateway, "the gateway", "it answers nobody", [gateway], [], True])
    if "hermes_backup" in roles:
        found.append(
            ["backup", f"{backup}.timer", "the backups' timer", "none is made", [f"{backup}.service"]]
        )
    if (firewall := roles.get("hermes_firewall", {})).get("proxy"):
        proxy = f"hermes-stacks.proxy.{firewall['account']}.service"
        found.append(["proxy", proxy, "its proxy", "it reaches no site"])
    return found


def _from_1(record: dict[str, Any]) -> dict[str, Any]:
    plan = record["plan"]
    files = {
        name: {"script": _PROGRAMS.get(file["script"], file["script"])} if "script" in file else file
        for name, file in plan["policy_files"].items()
    }
    return record | {
        "format": 2,
        "plan": plan | {"policy_files": files, "services": _services(plan)},
        "void_because": "an earlier hermes-stacks set it up, and left Hermes itself unconfined",
    }


def upgraded(record: Any) -> Any:
    """Returns the record in today's format. A damaged one comes back as it is, for its reader to refuse."""
    try:
        return _from_1(record) if record["format"] == 1 else record
    except (LookupError, TypeError, AttributeError):
        return record
