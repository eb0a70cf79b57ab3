"""Runs a command with the stack's environment, for instance `enter hermes chat`.

`enter --reset` removes the stack's live sandboxes.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def _in_own_slice() -> bool:
    return f"/user-{os.getuid()}.slice/" in Path("/proc/self/cgroup").read_text()


def _join_slice() -> None:
    """The account's limits are on its slice, and sudo leaves a command in the caller's."""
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


def main(command: list[str]) -> None:
    policy = json.loads(Path(sys.argv[0] + ".json").read_text("utf-8"))
    if not command:
        sys.exit(__doc__)
    if resetting := command == ["--reset"]:
        command = policy["reset"] or ["true"]
    if policy["account"]:
        if os.getuid() == 0:
            sys.exit(f"Hermes must not run as root. Use: runuser -u {policy['account']} -- {sys.argv[0]} ...")
        terminal = {name: os.environ[name] for name in ("TERM", "INVOCATION_ID") if name in os.environ}
        os.environ.clear()
        os.environ.update(terminal, XDG_RUNTIME_DIR=f"/run/user/{os.getuid()}")
    os.environ.update(policy["environment"])
    os.environ["PATH"] = os.pathsep.join([*policy["path"], os.environ.get("PATH", os.defpath)])
    if policy.get("join_slice") and not resetting and not _in_own_slice():
        _join_slice()
    if command[0] == "hermes":
        command[0] = policy["hermes"]
    os.chdir("/" if resetting else policy["directory"])
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"hermes-stacks: {error}")
