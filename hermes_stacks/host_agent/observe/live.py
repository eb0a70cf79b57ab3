"""Finds what is wrong with the gateway as it really runs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import GATEWAY, Finding, FindingKind, PlanRecord, gateway_unit
from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.update import running

_TASKS_OF_A_TURN = 8
LOOPBACK = re.compile(r"127\.|\[::1\]|\[::ffff:127\.")


def _answers(port: int, statuses: list[int]) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=30) as api:
        api.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        head = api.recv(64)
        return any(b" %d " % status in head for status in statuses)
    return False


def _is_frozen(unit: dict[str, str], pid: str) -> bool:
    statuses = processes.read(unit["MainPID"], "status") + processes.read(pid, "status")
    return bool(re.search(r"^State:\tT", statuses, re.MULTILINE)) or unit.get("FreezerState") == "frozen"


def _stale_folders(pid: str, folders: list[str]) -> list[str]:
    """Lists the folders of which the process sees a former copy.

    The unit keeps the folder that it mounted, when another takes its name.
    """
    stale = []
    for folder in filter(os.path.exists, folders):
        with contextlib.suppress(OSError):
            stale += [] if os.path.samefile(folder, f"/proc/{pid}/root{folder}") else [folder]
    return stale


def _full_slice(pid: str) -> list[str]:
    """Finds a slice above the process with no room for a turn's threads. Returns its name and its limit."""
    groups = re.findall(r"(?m)^\d+:(pids|):(/.*)", processes.read(pid, "cgroup"))
    own = (Path("/sys/fs/cgroup", controller, path[1:]) for controller, path in groups)
    for folder in (each for group in own for each in group.parents if each.suffix == ".slice"):
        with contextlib.suppress(OSError, ValueError):
            used, most = (int((folder / f"pids.{name}").read_text()) for name in ("current", "max"))
            if used + _TASKS_OF_A_TURN > most:
                return [folder.name, str(most)]
    return []


def _process_fault(
    policy: str, home: str, unit: dict[str, str], folders: list[str]
) -> tuple[FindingKind, list[str]] | None:
    pid, _ = processes.hermes_process(main := unit["MainPID"])
    said, environment = GatewayState(home, main), processes.read(pid, "environ").split("\0")
    stamp = hashlib.sha256((files.read_text(Path(policy, running.STAMP)) or "").encode()).hexdigest()
    if _is_frozen(unit, pid):
        return "gateway_frozen", []
    if f"HERMES_STACKS_PROVEN={stamp}" not in environment:
        return "gateway_unproven", []
    tasks, most = unit["TasksCurrent"], unit["TasksMax"]
    if tasks.isdigit() and most.isdigit() and int(tasks) >= int(most):
        return "gateway_out_of_tasks", [most]
    if full := _full_slice(pid):
        return "slice_out_of_tasks", full
    if not said.phase:
        return "gateway_silent", [home]
    if said.phase != "running":
        return "gateway_phase", [said.phase]
    if said.serves_other_profiles:
        return "other_profiles", []
    if f"{home}/state.db{processes.DELETED}" in processes.open_files(pid):
        return "replaced_database", []
    stale = _stale_folders(main, folders)
    return ("replaced_folder", stale[:1]) if stale else None


def _listener_faults(account: str, listener: Mapping[str, Any]) -> list[Finding]:
    name, port = listener["name"], listener["port"]
    addresses = [address for address in processes.listeners(account) if address.endswith(f":{port}")]
    if listener["private"] and (public := [each for each in addresses if not LOOPBACK.match(each)]):
        return [Finding("listener_public", name, public[:1])]
    answers = addresses and _answers(port, listener.get("statuses", [200]))
    return [] if answers else [Finding("listener_silent", name, [str(port)])]


def gateway_faults(
    policy: str, home: str, account: str, plan: PlanRecord, unit: dict[str, str]
) -> list[Finding]:
    """Probes the gateway of the current generation's `plan`, if it has one. `unit` is the unit's state."""
    if not plan.has_service(GATEWAY):
        return []
    strays = processes.stray_gateways(home, account, gateway_unit(policy))
    found = [Finding("stray_gateway", f"the process {pid}") for pid in strays]
    if running.is_paused(policy):
        return found + ([Finding("runs_while_paused", "the gateway")] if unit["MainPID"] != "0" else [])
    if unit["ActiveState"] != "active":
        return [*found, Finding("gateway_inactive", "the gateway", [unit["ActiveState"]])]
    if fault := _process_fault(policy, home, unit, plan.variables_of("hermes_gateway")["writable"]):
        return [*found, Finding(fault[0], "the running gateway", fault[1])]
    return found + [each for listener in plan.listeners for each in _listener_faults(account, listener)]


def https_faults(domain: str, path: str | None, is_public: bool, server: str = "aiohttp") -> list[Finding]:
    """Finds what is wrong with a domain's HTTPS. It asks this host's own Caddy, wherever the name leads.

    Without a `path`, it ends after the handshake.
    """
    import ssl  # slow to load, and seldom needed

    context, site = ssl.create_default_context(), f"https://{domain}"
    if not is_public:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection(("127.0.0.1", 443), timeout=20) as plain:
            try:
                connection = context.wrap_socket(plain, server_hostname=domain)
            except ssl.SSLError as error:
                return [Finding("no_certificate", site, [str(error.reason)])]
            with connection, connection.makefile("rb") as answer:
                if path is None:
                    return []
                connection.sendall(f"GET {path} HTTP/1.0\r\nHost: {domain}\r\n\r\n".encode())
                head = answer.read(2048)
    except OSError as error:
        return [Finding("site_not_served", site, [error.strerror or "there was no answer"])]
    return [] if re.search(f"(?im)^server:.*{server}".encode(), head) else [Finding("site_misrouted", site)]


def open_ports(account: str) -> list[str]:
    """Lists the account's listening addresses that other machines may reach."""
    return [address for address in processes.listeners(account) if not LOOPBACK.match(address)]
