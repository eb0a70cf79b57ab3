"""Starts, stops and watches a stack's services. The gateway starts in running.py, since it needs a stamp."""

from __future__ import annotations

import pwd
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.launcher import ssh_agent
from hermes_stacks.host_agent.protocol import GATEWAY, PAUSED, Finding, Refused, Service
from hermes_stacks.host_agent.system import files, processes, users
from hermes_stacks.host_agent.update import claims, generations

_UNITS = Path("/etc/systemd/system")
_SOCKETS = Path("/run")  # where a socket unit has its file, under its own name
_FIRST_SECONDS = 2.0


def parsed(stored: Iterable[Any]) -> list[Service]:
    return [Service(*fields) for fields in stored]


def in_force(policy: str) -> list[Service]:
    return generations.current_plan(policy).service_records


def _expected_to_run(policy: str, services: Iterable[Service]) -> list[Service]:
    is_paused = Path(policy, PAUSED).exists()
    return [each for each in services if each.name != GATEWAY and not (is_paused and each.pauses)]


def _systemctl(action: str, service: Service, *options: str) -> None:
    if (done := processes.run(["systemctl", *options, action, "--", service.unit])).returncode:
        raise Refused(f"{service.title} did not {action.partition('-')[0]}: {done.stderr.strip()}")


def start(
    policy: str, services: Iterable[Service], changed: Collection[str] = (), *, wait: bool = True
) -> None:
    """Starts the services, and restarts or reloads each whose unit or files are among the `changed`.

    One whose socket is of no use is restarted too, which makes that anew.
    """
    for service in _expected_to_run(policy, services):
        action = "reload-or-restart" if set(service.reloads) & set(changed) else "start"
        action = "restart" if {service.unit, *service.files} & set(changed) else action
        action = "restart" if _socket_faults(policy, service) else action
        _systemctl(action, service, *([] if wait else ["--no-block"]))


def stop(services: Iterable[Service]) -> None:
    for service in services:
        if service.name != GATEWAY and (_UNITS / service.unit).exists():
            _systemctl("stop", service)


def is_enabled(unit: str) -> bool:
    return any(_UNITS.glob(f"*.wants/{unit}"))


def _ssh_agent_answers(policy: str) -> bool:
    settings, account = files.read_json(Path(policy, ssh_agent.POLICY)), claims.record_at(policy)["account"]
    if not (settings and users.exists(account)):
        return False
    # Not as root, since the account could put a link in the socket's place.
    return bool(
        users.as_user(pwd.getpwnam(account).pw_uid, partial(ssh_agent.offers_a_key, settings["folder"]))
    )


def _socket_faults(policy: str, service: Service) -> list[Finding]:
    """Looks at a service's socket file, since its unit stays active whatever becomes of that.

    A socket unit is not connected to, which would start what is behind it.
    """
    if ssh_agent.SCRIPT in service.files and not _ssh_agent_answers(policy):
        return [Finding("service_silent", service.title, [service.loss])]
    if not service.unit.endswith(".socket"):
        return []
    try:
        mode = (_SOCKETS / service.unit).lstat().st_mode
    except FileNotFoundError:
        return [Finding("service_stopped", service.title, [service.loss])]
    is_ours = stat.S_ISSOCK(mode) and not mode & stat.S_IRWXO
    return [] if is_ours else [Finding("altered", f"the socket file of {service.title}")]


def findings(
    policy: str, services: Iterable[Service], states: Mapping[str, Mapping[str, str]]
) -> list[Finding]:
    """Lists the services that should run and do not, or would not after a reboot."""
    found = []
    for service in _expected_to_run(policy, services):
        if states[service.unit]["ActiveState"] != "active":
            found.append(Finding("service_stopped", service.title, [service.loss]))
        elif not is_enabled(service.unit):
            found.append(Finding("disabled", service.title))
        else:
            found += _socket_faults(policy, service)
    return found


def require_running(policy: str, services: Iterable[Service]) -> None:
    """Refuses a service that has ended soon after its start, which `systemctl start` does not wait to see."""
    if not (expected := _expected_to_run(policy, services)):
        return
    states = processes.unit_states(units := [service.unit for service in expected])
    newest = max(int(state["ActiveEnterTimestampMonotonic"] or 0) for state in states.values()) / 1e6
    if (left := newest + _FIRST_SECONDS - time.monotonic()) > 0:
        time.sleep(min(left, _FIRST_SECONDS))
        states = processes.unit_states(units)
    for service in (each for each in expected if states[each.unit]["ActiveState"] != "active"):
        raise Refused(f"{service.title} ended as it started. For its log, run: journalctl -u {service.unit}")
