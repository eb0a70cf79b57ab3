"""Runs a command with the stack's environment, for instance `enter hermes chat`.

`enter --reset` removes the stack's live sandboxes.
"""

import json
import os
import sys
from pathlib import Path


def main(command: list[str]) -> None:
    policy = json.loads(Path(sys.argv[0] + ".json").read_text("utf-8"))
    if not command:
        sys.exit(__doc__)
    if command == ["--reset"]:
        command = policy["reset"] or ["true"]
    if policy["account"]:
        if os.getuid() == 0:
            sys.exit(f"Hermes must not run as root. Use: sudo -u {policy['account']} {sys.argv[0]} ...")
        terminal = {name: os.environ[name] for name in ("TERM", "INVOCATION_ID") if name in os.environ}
        os.environ.clear()
        os.environ.update(terminal, XDG_RUNTIME_DIR=f"/run/user/{os.getuid()}")
    os.environ.update(policy["environment"])
    os.environ["PATH"] = os.pathsep.join([*policy["path"], os.environ.get("PATH", os.defpath)])
    if command[0] == "hermes":
        command[0] = policy["hermes"]
    os.chdir(policy["directory"])
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"hermes-stacks: {error}")
