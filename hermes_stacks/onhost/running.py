"""The stamp of the last proof, and what may run only while it holds."""

from __future__ import annotations

import hashlib
import json
import subprocess
import time
from pathlib import Path

from . import files
from .machine import Refused

STAMP = "proven"
_START_SECONDS = 180


def gateway_unit(policy: str) -> str:
    """Hermes rewrites units named hermes-gateway*, so ours is named otherwise."""
    return f"hermes-stacks-{Path(policy).name}.service"


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, start_new_session=True
    )


def stop_gateway(policy: str) -> None:
    if Path("/etc/systemd/system", gateway_unit(policy)).exists():
        stopped = _run(["systemctl", "stop", gateway_unit(policy)])
        if stopped.returncode:
            raise Refused(f"the gateway did not stop: {stopped.stderr.strip()}")


def withdraw(policy: str, account: str | None, reset: str = "no") -> None:
    """Before any change: no stamp, no gateway and, if `reset` is `required` or `attempt`, no live sandbox."""
    (Path(policy) / STAMP).unlink(missing_ok=True)
    if account:
        stop_gateway(policy)
    enter = Path(policy) / "enter"
    if reset != "no" and enter.exists():
        result = _run([*(["runuser", "-u", account, "--"] if account else []), str(enter), "--reset"])
        if result.returncode and reset == "required":
            raise Refused(f"the stack's sandboxes could not be removed: {result.stderr.strip()}")


def fingerprint(paths: list[str]) -> str:
    """In the format of `sha256sum --check`."""
    return "".join(
        f"{hashlib.sha256((files.read_text(Path(path)) or '').encode()).hexdigest()}  {path}\n"
        for path in paths
    )


def stamp(policy: str, account: str | None, paths: list[str], proven: str) -> None:
    # Your own Hermes may rewrite its files while it is being proven; a dedicated account's cannot.
    if account and fingerprint(paths) != proven:
        raise Refused("the stack's files changed during the proof. Run `up` again.")
    files.write_together({Path(policy) / STAMP: (proven, 0o640)}, account)


def stamp_state(policy: str, paths: list[str]) -> str:
    found = files.read_text(Path(policy) / STAMP)
    if found is None:
        return "missing"
    return "current" if found == fingerprint(paths) else "outdated"


def gateway_state(policy: str) -> str:
    return _run(["systemctl", "is-active", gateway_unit(policy)]).stdout.strip()


def _main_pid(unit: str) -> str:
    return _run(["systemctl", "show", "--property=MainPID", "--value", unit]).stdout.strip()


def _says_running(home: str, pid: str) -> bool:
    try:
        state = json.loads(files.read_text(Path(home) / "gateway_state.json") or "{}")
        return bool(state["gateway_state"] == "running" and str(state["pid"]) == pid)
    except (ValueError, KeyError, TypeError):
        return False


def start_gateway(policy: str, home: str) -> None:
    """Returns once Hermes says that it runs. Its journal is not quoted, since it may hold secrets."""
    unit = gateway_unit(policy)
    _run(["systemctl", "restart", unit])
    pid, deadline = _main_pid(unit), time.monotonic() + _START_SECONDS
    while pid != "0" and _main_pid(unit) == pid:
        # One that is alive and silent is still trying to reach a platform.
        if _says_running(home, pid) or time.monotonic() > deadline:
            return
        time.sleep(0.3)
    _run(["systemctl", "stop", unit])
    raise Refused(
        f"the gateway ended as it started, and is stopped. For the reason, run: journalctl -u {unit}"
    )
