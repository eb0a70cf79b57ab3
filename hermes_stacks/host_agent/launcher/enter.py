"""Runs a command with the stack's environment and behind Hermes's wall, for instance `enter hermes chat`.

`enter --outside COMMAND` runs it outside the wall, as a guard always is.
`enter --reset` removes the stack's live sandboxes.
"""

import hashlib
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.backup.backup_names import HALF_RESTORED
from hermes_stacks.host_agent.launcher.authorities import host_bundle, renew_bundle
from hermes_stacks.host_agent.launcher.hermes_code import HermesCode
from hermes_stacks.host_agent.launcher.supervisor import Supervisor
from hermes_stacks.host_agent.launcher.wall import run_behind_wall

_KEPT = ("TERM", "INVOCATION_ID", "NOTIFY_SOCKET", "WATCHDOG_USEC")
_CANNOT_BE_CONFIGURED = 78  # on which the unit fails, and does not try again


def _in_own_slice() -> bool:
    return f"/user-{os.getuid()}.slice/" in Path("/proc/self/cgroup").read_text()


def _is_in_unit(unit: object) -> bool:
    return bool(unit) and f"/{unit}" in Path("/proc/self/cgroup").read_text()


def _provide_ssh_agent(policy: Path, folder: str, *, has_service: bool) -> None:
    Path(folder).mkdir(exist_ok=True)  # sandboxes mount it, also while the agent is down
    if not has_service:
        from hermes_stacks.host_agent.launcher.ssh_agent import ensure_running  # seldom needed

        ensure_running(policy, folder)


def _join_slice() -> None:
    """Moves this process into the account's slice, which has its limits. sudo leaves it in the caller's."""
    pid = str(os.getpid())
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]
    scope = [
        f"enter-{pid}.scope",
        "fail",
        "2",
        "PIDs",
        "au",
        "1",
        pid,
        "CollectMode",
        "s",
        "inactive-or-failed",
        "0",
    ]
    # Not systemd-run, whose newer versions expand $ in the command.
    call = ["busctl", "--user", "--quiet", "call", *manager, "StartTransientUnit", "ssa(sv)a(sa(sv))", *scope]
    deadline = time.monotonic() + (0 if subprocess.call(call, stdin=subprocess.DEVNULL) else 30)
    while not _in_own_slice():
        if time.monotonic() > deadline:
            sys.exit("hermes-stacks: cannot enter the account's limits, so nothing ran. Run `up`.")
        time.sleep(0.02)


def _require_own_home(home: Path) -> None:
    """Exits if the home names another profile as the active one.

    After `hermes profile use`, every command would run on that profile's settings, which nobody proved.
    """
    choice = home / "active_profile"
    if (
        home.parent.name != "profiles"
        and choice.is_file()
        and choice.read_bytes().strip() not in (b"", b"default")
    ):
        print(f"hermes-stacks: {choice} names another profile, so nothing ran. Run `up`.", file=sys.stderr)
        sys.exit(_CANNOT_BE_CONFIGURED)


def _gateway_command(unit: str, action: str) -> None:
    """Has the unit's gateway restart itself, and refuses to start, stop or install one by hand.

    A gateway outside the unit would outlive an update, with the old secrets and allowlists.
    """
    if action == "restart":
        show = ["systemctl", "show", "--property=MainPID", "--value", unit]
        if pid := int(subprocess.run(show, capture_output=True).stdout or 0):
            os.kill(pid, signal.SIGUSR1)
            print(f"{unit} restarts the gateway, once its turns have finished.")
            sys.exit()
    if action in ("run", "start", "restart", "stop", "install"):
        sys.exit(
            "hermes-stacks: this gateway is a service. Use `hermes-stacks restart`, `pause` or `resume`."
        )


def _start_as_gateway(home: Path) -> None:
    stamp = Path(sys.argv[0]).with_name("proven").read_bytes()
    # The proof reads this from /proc, where a new process title would overwrite it.
    os.environ.update(HERMES_STACKS_PROVEN=hashlib.sha256(stamp).hexdigest(), SPT_NOENV="1")
    (home / "gateway_state.json").unlink(missing_ok=True)  # Hermes would keep the last run's platforms in it


def _patched(code: HermesCode, version: str, arguments: list[str]) -> list[str]:
    """Returns the `hermes` command that goes through the script beside this one."""
    if not code.python:
        sys.exit(
            f"hermes-stacks: {code.command or 'Hermes'} is missing or damaged, so nothing ran. Run `up`."
        )
    script = str(Path(sys.argv[0]).absolute().with_name("mended-hermes"))
    isolated = ["-I"] if code.source else []
    return [code.python, *isolated, script, version, code.source, code.command, *arguments]


def _is_hermes(program: str, policy: dict[str, Any]) -> bool:
    found = [shutil.which(name) for name in (program, policy["hermes"])]
    return program == "hermes" or (all(found) and len({os.path.realpath(each or "") for each in found}) == 1)


def _start(folder: Path, policy: dict[str, Any], command: list[str], *, is_gateway: bool) -> None:
    """Starts any command but a guard. If our output is a pipe, the command ends when the reader does."""
    code, output = HermesCode.find(policy["hermes"]), os.fstat(1).st_mode
    ends_with_caller = not is_gateway and (stat.S_ISFIFO(output) or stat.S_ISSOCK(output))
    if bundle := host_bundle():  # Hermes 0.19 looks for it only as a gateway
        os.environ.setdefault("SSL_CERT_FILE", bundle)
    if is_hermes := command[0] == "hermes":
        command = _patched(code, policy["mends"]["version"], command[1:])
    if policy["wall"]:
        run_behind_wall(folder, policy, code, command, ends_with_caller=ends_with_caller)
    if is_hermes and ends_with_caller:
        Supervisor({}).run(command, dict(os.environ), ends_with_caller=True)
    os.execvp(command[0], command)


def _run(command: list[str]) -> None:
    policy = json.loads(Path(sys.argv[0] + ".json").read_text("utf-8"))
    folder, outside = Path(sys.argv[0]).absolute().parent, command[:1] == ["--outside"]
    if not (command := command[outside:]):
        sys.exit(__doc__)
    if resetting := command == ["--reset"]:
        command = policy["reset"] or ["true"]
    if policy["account"]:
        if os.getuid() == 0:
            sys.exit(f"Hermes must not run as root. Use: runuser -u {policy['account']} -- {sys.argv[0]} ...")
        kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
        os.environ.clear()
        os.environ.update(kept, XDG_RUNTIME_DIR=f"/run/user/{os.getuid()}")
    os.environ.update(policy["environment"])
    os.environ["PATH"] = os.pathsep.join([*policy["path"], os.environ.get("PATH", os.defpath)])
    if _is_hermes(command[0], policy):
        command[0], outside = "hermes", False
    home, words = Path(os.environ["HERMES_HOME"]), [word for word in command if not word.startswith("-")]
    if not resetting:
        _require_own_home(home)
        if policy.get("authority"):
            renew_bundle(folder / policy["authority"], os.environ["SSL_CERT_FILE"])
        if agent_folder := policy.get("ssh_agent"):
            _provide_ssh_agent(folder, agent_folder, has_service=bool(policy["account"]))
    is_gateway = _is_in_unit(policy.get("unit"))
    if Path(sys.argv[0]).with_name(HALF_RESTORED).exists() and not (resetting or is_gateway):
        sys.exit("hermes-stacks: a restore has not finished, so nothing ran. If it was cut short, run `up`.")
    if words[:2] == ["hermes", "gateway"] and not {"-h", "--help"} & {*command}:
        action = (words[2:] or ["run"])[0]
        if action == "run" and is_gateway:
            _start_as_gateway(home)
        elif policy["unit"]:
            _gateway_command(policy["unit"], action)
        elif policy["wall"] and action in ("start", "restart", "stop", "install"):
            sys.exit("hermes-stacks: Hermes cannot manage a service from behind its wall. Use `gateway run`.")
    serves = words[:2] in (["hermes", "dashboard"], ["hermes", "serve"]) and not {"-h", "--help"} & {*command}
    if serves and not _is_in_unit(policy.get("dashboard_unit")):
        sys.exit(
            "hermes-stacks: that server has no login, so any user of this host could use it. Add `dashboard` "
            "to the stack, and run `hermes-stacks dashboard`."
        )
    if policy.get("join_slice") and not resetting and not _in_own_slice():
        _join_slice()
    os.environ["HERMES_STACKS_MENDS"] = str(folder / "enter.json")
    os.chdir("/" if resetting else policy["directory"])
    is_guard = command[0] != "hermes" and Path(shutil.which(command[0]) or "").parent == folder
    if outside or resetting or is_guard:
        os.execvp(command[0], command)
    _start(folder, policy, command, is_gateway=bool(is_gateway))


def main() -> None:
    try:
        _run(sys.argv[1:])
    except OSError as error:
        sys.exit(f"hermes-stacks: {error}")
