"""Lets the Hermes processes of a stack tell that another is alive, though each has its own PID namespace.

Otherwise `hermes cron list` would delete the gateway's lock, and count its running jobs as dead. Each
process holds a lock on a file that is named after its number and its start.
"""

from __future__ import annotations

import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch


def _is_held(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def show_as_alive(policy: Policy) -> None:
    folder = Path(policy["alive"])
    started = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    with suppress(OSError):  # a full disk must not keep Hermes from starting
        folder.mkdir(exist_ok=True)
        for ended in (path for path in folder.glob("[0-9]*") if not _is_held(path)):
            ended.unlink(missing_ok=True)
        draft = folder / f"new-{os.urandom(6).hex()}"
        fcntl.flock(os.open(draft, os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX)
        draft.rename(folder / f"{os.getpid()}-{started}")


@patch("alive", "cron.executions:_owner_is_live")
def _job_owner(policy: Policy, original: Any, pid: int, started_at: Any) -> Any:
    return _is_held(Path(policy["alive"], f"{pid}-{started_at}")) or original(pid, started_at)


@patch("alive", "gateway.status:get_running_pid")
def _running_gateway(policy: Policy, original: Any, pid_path: Any = None, **named: Any) -> Any:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(Path(pid_path or f"{policy['home']}/gateway.pid").read_bytes())
        if _is_held(Path(policy["alive"], f"{record['pid']}-{record['start_time']}")):
            return record["pid"]
    return original(pid_path, **named)


@patch("alive", "hermes_cli.gateway:find_gateway_pids")
def _gateways(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes list the running gateway when it finds none itself.

    Hermes leaves out its own process id, which the gateway has too, behind another wall.
    """
    found = original(*given, **named)
    if found or given or named:  # those that list gateways in order to end them say which
        return found
    return list(filter(None, [_running_gateway(policy, lambda _: None)]))
