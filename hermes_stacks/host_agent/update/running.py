"""The stamp of the last proof, and what may run only while it holds."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import PAUSED, Finding, Refused, dashboard_unit, gateway_unit
from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.system.processes import run
from hermes_stacks.host_agent.update import claims

STAMP = "proven"
IDLE_SECONDS = 60
_START_SECONDS, _RECONNECT_SECONDS = 180, 60


def is_paused(policy: str) -> bool:
    return Path(policy, PAUSED).exists()


def stop_gateway(policy: str) -> None:
    """Stops the gateway's unit, and any other gateway that runs as the stack's, whatever its settings.

    The dashboard ends too, with its secrets and its open databases. Its next request starts it anew.
    """
    claim = claims.record_at(policy)
    if claim.get("account") and Path("/etc/systemd/system", dashboard_unit(policy, "service")).exists():
        run(["systemctl", "stop", dashboard_unit(policy, "service")])
    if claim.get("account") and Path("/etc/systemd/system", gateway_unit(policy)).exists():
        stopped = run(["systemctl", "stop", gateway_unit(policy)])
        if stopped.returncode:
            raise Refused(f"the gateway did not stop: {stopped.stderr.strip()}")
    if home := claim.get("paths", {}).get("home"):
        processes.end_stray_gateways(home, claim["account"], gateway_unit(policy))


def entered(
    policy: str, account: str | None, command: list[str], seconds: float | None = None
) -> tuple[str, str]:
    """Runs a command through `enter` as the account. Returns its output, and what went wrong.

    Without `enter` it runs nothing, since there are then no sandboxes to ask about.
    """
    enter = Path(policy) / "enter"
    if not os.access(enter, os.X_OK):
        return "", ""
    result = run([*(["runuser", "-u", account, "--"] if account else []), str(enter), *command], seconds)
    return result.stdout, (result.stderr.strip() or "no reason was given") if result.returncode else ""


def reset_sandboxes(policy: str, account: str | None) -> str:
    """Removes the live sandboxes. Returns what went wrong."""
    return entered(policy, account, ["--reset"])[1]


def broken_sandboxes(policy: str, account: str | None, command: list[str]) -> list[Finding]:
    output, failure = entered(policy, account, command)
    if output.strip():
        return [Finding("sandbox_broken", "the live sandbox", ["; ".join(output.splitlines())])]
    return [Finding("sandboxes_unknown", "the sandboxes", [failure.splitlines()[-1]])] if failure else []


def withdraw(policy: str, account: str | None, reset: str = "no") -> None:
    """Deletes the stamp and stops the gateway.

    If `reset` is `required` or `attempt`, it also removes the live sandboxes.
    """
    (Path(policy) / STAMP).unlink(missing_ok=True)
    stop_gateway(policy)
    if reset != "no" and (reason := reset_sandboxes(policy, account)) and reset == "required":
        raise Refused(f"the stack's sandboxes could not be removed: {reason}")


def reload(commands_by_file: list[list[list[str]]]) -> None:
    """Reloads systemd and runs the commands, so that files which were put back take effect."""
    commands = [tuple(command) for commands in commands_by_file for command in commands]
    for command in dict.fromkeys([("systemctl", "daemon-reload"), *commands] if commands_by_file else []):
        if (result := run(list(command))).returncode:
            raise Refused(f"the earlier settings could not be loaded again: {result.stderr.strip()}")


def fingerprint(sources: Mapping[str, Path | str]) -> str:
    """Lists each path with the digest of its source, in the format of `sha256sum --check`."""
    digests = {path: hashlib.sha256(files.read_bytes(at) or b"").hexdigest() for path, at in sources.items()}
    return "".join(f"{digest}  {path}\n" for path, digest in digests.items())


def _live_fingerprint(paths: list[str]) -> str:
    return fingerprint({path: path for path in paths})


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
    return run(["systemctl", "is-active", gateway_unit(policy)]).stdout.strip()


def main_pid(policy: str) -> str:
    return processes.unit_property(gateway_unit(policy), "MainPID")


def hermes_pid(policy: str) -> str:
    return processes.hermes_process(main_pid(policy))[0]


def wait_until_idle(policy: str, home: str, ports: list[int]) -> None:
    """Waits until no turn is running, for at most IDLE_SECONDS. The agent goes on answering meanwhile."""

    def is_asked(port: int) -> bool:  # Hermes does not count the API's turns in its file
        return bool(run(["ss", "-Htn", "state", "established", "sport", f":{port}"]).stdout)

    pid, deadline = main_pid(policy), time.monotonic() + IDLE_SECONDS
    while (GatewayState(home, pid).is_busy or any(map(is_asked, ports))) and time.monotonic() < deadline:
        time.sleep(0.05)


def _refusals(said: GatewayState) -> str:
    refused = {name: each["reason"] for name, each in said.platforms.items() if each["state"] == "refused"}
    return " or ".join(f"{name} ({reason})" for name, reason in refused.items())


def _await_gateway(policy: str, home: str, platforms: Sequence[str] | None) -> str:
    """Waits until the gateway runs and the platforms are connected. Returns what went wrong."""
    pid, deadline = main_pid(policy), time.monotonic() + (_RECONNECT_SECONDS if platforms else _START_SECONDS)
    while Path("/proc", pid).exists():
        said, is_late = GatewayState(home, pid), time.monotonic() > deadline
        runs, states = said.phase == "running", said.platforms
        if runs and platforms is not None and _refusals(said):
            return f"cannot use {_refusals(said)}"
        lacking = [
            name for name in platforms or () if not runs or states.get(name, {}).get("state") != "connected"
        ]
        # One that is alive and silent is still trying to reach a platform.
        if not lacking and (runs or is_late):
            return ""
        if is_late:
            return f"did not connect to {' and '.join(lacking)}, as the one before it had"
        time.sleep(0.2)
    said = GatewayState(home, pid)
    if _refusals(said):
        return f"cannot use {_refusals(said)}"
    return "ended as it started" + (f" ({said.exit_reason})" if said.exit_reason else "")


def start_gateway(policy: str, home: str, platforms: Sequence[str] | None = None) -> None:
    """Starts the gateway, and waits until Hermes says that it runs. A paused one stays stopped.

    With `platforms`, those must connect, and none may refuse it. An error does not quote the journal, since
    that may hold secrets.
    """
    if is_paused(policy):
        return
    unit = gateway_unit(policy)
    run(["systemctl", "restart", unit])
    if failure := _await_gateway(policy, home, platforms):
        run(["systemctl", "stop", unit])
        raise Refused(f"the gateway {failure}. For its log, run: hermes-stacks logs {Path(policy).name}")
