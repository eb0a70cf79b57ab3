"""The gateway as it really runs. Each fault is a thing and what is wrong with it, as drift has them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.observe.gateway_state import GatewayState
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
    """The unit keeps the folder that it mounted, when another takes its name."""
    stale = []
    for folder in filter(os.path.exists, folders):
        with contextlib.suppress(OSError):
            stale += [] if os.path.samefile(folder, f"/proc/{pid}/root{folder}") else [folder]
    return stale


def _full_slice(pid: str) -> str:
    """Names a slice above the process that has no room for the threads of a turn."""
    groups = re.findall(r"(?m)^\d+:(pids|):(/.*)", processes.read(pid, "cgroup"))
    own = (Path("/sys/fs/cgroup", controller, path[1:]) for controller, path in groups)
    for folder in (each for group in own for each in group.parents if each.suffix == ".slice"):
        with contextlib.suppress(OSError, ValueError):
            used, most = (int((folder / f"pids.{name}").read_text()) for name in ("current", "max"))
            if used + _TASKS_OF_A_TURN > most:
                return f"is in {folder.name}, whose TasksMax of {most} leaves no room for a turn"
    return ""


def _what_ails(policy: str, home: str, unit: dict[str, str], folders: list[str]) -> str:
    pid, _ = processes.hermes_process(main := unit["MainPID"])
    said, environment = GatewayState(home, main), processes.read(pid, "environ").split("\0")
    stamp = hashlib.sha256((files.read_text(Path(policy, running.STAMP)) or "").encode()).hexdigest()
    if _is_frozen(unit, pid):
        return "is suspended, and answers nobody"
    if f"HERMES_STACKS_PROVEN={stamp}" not in environment:
        return "was not started on the files of the last proof"
    tasks, most = unit["TasksCurrent"], unit["TasksMax"]
    if tasks.isdigit() and most.isdigit() and int(tasks) >= int(most):
        return f"has used up its TasksMax of {most}, and can start no turn"
    if fault := _full_slice(pid):
        return fault
    if not said.phase:
        return f"has not reported to {home}: it is still starting, or serves another home"
    if said.phase != "running":
        return f"is {said.phase}"
    if said.serves_other_profiles:
        return "serves other profiles too"
    if f"{home}/state.db{processes.DELETED}" in processes.open_files(pid):
        return "still has a state.db that was deleted or replaced, so no session is saved"
    if stale := _stale_folders(main, folders):
        return f"still has the folder that was at {stale[0]} when it started"
    return ""


def _listener_fault(account: str, listener: dict[str, Any]) -> str:
    port, private = listener["port"], listener["private"]
    addresses = [address for address in processes.listeners(account) if address.endswith(f":{port}")]
    if private and (public := [address for address in addresses if not LOOPBACK.match(address)]):
        return f"listens on {public[0]}, and not on loopback alone"
    return (
        ""
        if addresses and _answers(port, listener.get("statuses", [200]))
        else f"does not answer on port {port}"
    )


def role_in(plan: Any, name: str) -> Any:
    """Its variables, or None."""
    return next((role["variables"] for role in plan.get("roles", []) if role["name"] == name), None)


def gateway_faults(policy: str, home: str, account: str, plan: Any, unit: dict[str, str]) -> dict[str, str]:
    """`plan` is that of the current generation, and empty if there is none. `unit` is the unit's state."""
    if not (role := role_in(plan, "hermes_gateway")):
        return {}
    strays = processes.stray_gateways(home, account, running.gateway_unit(policy))
    found = {f"the process {pid}": "is a gateway outside the unit" for pid in strays}
    if running.is_paused(policy):
        return found | ({"the gateway": "runs, though the stack is paused"} if unit["MainPID"] != "0" else {})
    if unit["ActiveState"] != "active":
        return found | {"the gateway": f"is {unit['ActiveState']}"}
    if ailment := _what_ails(policy, home, unit, role["writable"]):
        return found | {"the running gateway": ailment}
    for listener in plan.get("listeners", []):
        if fault := _listener_fault(account, listener):
            found[listener["name"]] = fault
    return found


def https_fault(domain: str, path: str, is_public: bool) -> str:
    """Asks this host's own Caddy, wherever the name leads."""
    import ssl  # slow to load, and seldom needed

    context = ssl.create_default_context()
    if not is_public:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection(("127.0.0.1", 443), timeout=20) as plain:
            try:
                connection = context.wrap_socket(plain, server_hostname=domain)
            except ssl.SSLError as error:
                return f"has no valid certificate ({error.reason})"
            with connection, connection.makefile("rb") as answer:
                connection.sendall(f"GET {path} HTTP/1.0\r\nHost: {domain}\r\n\r\n".encode())
                head = answer.read(2048)
    except OSError as error:
        return f"is not served: {error.strerror or 'there was no answer'}"
    return "" if re.search(rb"(?im)^server:.*aiohttp", head) else "does not lead to the gateway"


def open_ports(account: str) -> list[str]:
    """Those that other machines may reach."""
    return [address for address in processes.listeners(account) if not LOOPBACK.match(address)]
