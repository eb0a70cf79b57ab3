"""The stamp of the last proof, and what may run only while it holds."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import files
from .machine import Refused

STAMP = "proven"
PAUSE_SECONDS = 60
_START_SECONDS, _RECONNECT_SECONDS = 180, 60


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


def reset_sandboxes(policy: str, account: str | None) -> str:
    """Removes the live ones. Returns what went wrong."""
    enter = Path(policy) / "enter"
    if not os.access(enter, os.X_OK):
        return ""
    result = _run([*(["runuser", "-u", account, "--"] if account else []), str(enter), "--reset"])
    return (result.stderr.strip() or "no reason was given") if result.returncode else ""


def withdraw(policy: str, account: str | None, reset: str = "no") -> None:
    """No stamp, no gateway and, if `reset` is `required` or `attempt`, no live sandbox."""
    (Path(policy) / STAMP).unlink(missing_ok=True)
    if account:
        stop_gateway(policy)
    if reset != "no" and (reason := reset_sandboxes(policy, account)) and reset == "required":
        raise Refused(f"the stack's sandboxes could not be removed: {reason}")


def reload(commands_by_file: list[list[list[str]]]) -> None:
    """Makes files count that were put back."""
    commands = [tuple(command) for commands in commands_by_file for command in commands]
    for command in dict.fromkeys([("systemctl", "daemon-reload"), *commands] if commands_by_file else []):
        if (result := _run(list(command))).returncode:
            raise Refused(f"the earlier settings could not be loaded again: {result.stderr.strip()}")


def fingerprint(texts: Mapping[str, str | None]) -> str:
    """In the format of `sha256sum --check`."""
    digests = {path: hashlib.sha256((text or "").encode()).hexdigest() for path, text in texts.items()}
    return "".join(f"{digest}  {path}\n" for path, digest in digests.items())


def _live_fingerprint(paths: list[str]) -> str:
    return fingerprint({path: files.read_text(path) for path in paths})


def stamp(policy: str, account: str | None, paths: list[str], proven: str) -> None:
    # Your own Hermes may rewrite its files while it is being proven; a dedicated account's cannot.
    if account and _live_fingerprint(paths) != proven:
        raise Refused("the stack's files changed during the proof. Run `up` again.")
    files.write_together({Path(policy) / STAMP: (proven, 0o640)}, account)


def stamp_state(policy: str) -> str:
    if not (found := files.read_text(Path(policy) / STAMP)):
        return "missing"
    paths = [line.partition("  ")[2] for line in found.splitlines()]
    return "current" if found == _live_fingerprint(paths) else "outdated"


def gateway_state(policy: str) -> str:
    return _run(["systemctl", "is-active", gateway_unit(policy)]).stdout.strip()


def _main_pid(unit: str) -> str:
    return _run(["systemctl", "show", "--property=MainPID", "--value", unit]).stdout.strip()


def _said(home: str) -> dict[str, Any]:
    """What the gateway says of itself, in a file that the account can fill with anything."""
    try:
        state = json.loads(files.read_text(Path(home) / "gateway_state.json") or "{}")
        platforms = {name: each.get("state") for name, each in state.get("platforms", {}).items()}
        return {**state, "platforms": platforms}
    except (ValueError, AttributeError, TypeError):
        return {"platforms": {}}


def connected_platforms(home: str) -> list[str]:
    return sorted(name for name, state in _said(home)["platforms"].items() if state == "connected")


def wait_for_a_pause(home: str, ports: list[int]) -> None:
    """Until no turn is running, within a limit. Meanwhile the agent goes on answering everybody."""

    def is_asked(port: int) -> bool:  # Hermes does not count the API's turns in its file
        return bool(_run(["ss", "-Htn", "state", "established", "sport", f":{port}"]).stdout)

    deadline = time.monotonic() + PAUSE_SECONDS
    while (_said(home).get("active_agents") or any(map(is_asked, ports))) and time.monotonic() < deadline:
        time.sleep(0.05)


def start_gateway(policy: str, home: str, platforms: Sequence[str] = ()) -> None:
    """Returns once Hermes says that it runs, with `platforms` connected.

    Neither its journal nor its own reason is quoted, since they may hold secrets.
    """
    unit, failure = gateway_unit(policy), "ended as it started"
    _run(["systemctl", "restart", unit])
    pid, deadline = _main_pid(unit), time.monotonic() + (_RECONNECT_SECONDS if platforms else _START_SECONDS)
    while pid != "0" and _main_pid(unit) == pid:
        said, is_late = _said(home), time.monotonic() > deadline
        runs = said.get("gateway_state") == "running" and str(said.get("pid")) == pid
        lacking = [name for name in platforms if not runs or said["platforms"].get(name) != "connected"]
        # One that is alive and silent is still trying to reach a platform.
        if not lacking and (runs or is_late):
            return
        if is_late or (runs and any(said["platforms"].get(name) == "fatal" for name in lacking)):
            failure = f"did not connect to {' and '.join(lacking)}, as the one before it had"
            break
        time.sleep(0.2)
    _run(["systemctl", "stop", unit])
    raise Refused(f"the gateway {failure}. For the reason, run: journalctl -u {unit}")
