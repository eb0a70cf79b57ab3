"""Stands in for `ssh` and `scp` on Hermes's PATH.

Hermes has no setting for ssh's options, and would trust a host key at first sight. It is given a host name
that only our configuration resolves, so without this script it reaches nothing.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .env_file import read_env

_CONTROL_PATH = "ControlPath="


def _real(program: str, own_folder: Path) -> str:
    folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if Path(folder) != own_folder]
    return shutil.which(program, path=os.pathsep.join(folders)) or sys.exit(
        f"hermes-stacks: {program} is missing"
    )


def _variables(policy: dict[str, Any]) -> dict[str, str]:
    secrets = read_env(policy["home"])
    return {
        **policy["variables"],
        **{name: secrets[source] for name, source in policy["secret_variables"].items()},
    }


def main(script: Path, arguments: list[str]) -> None:
    policy = json.loads(script.with_name("ssh.json").read_text("utf-8"))
    program = _real(script.name, script.parent)
    if arguments == ["--close-connections"]:
        for socket in Path(policy["tmp"]).glob("hermes-ssh/*.sock"):
            command = [program, "-F", os.devnull, "-S", socket.name, "-O", "exit", policy["alias"]]
            subprocess.run(command, cwd=socket.parent, capture_output=True)
        return
    options = []
    if any(policy["alias"] in argument for argument in arguments):
        variables = _variables(policy)
        os.environ.update(variables)
        # For each option, ssh takes the first value that it is given.
        options = [
            "-F",
            policy["config"],
            "-oStrictHostKeyChecking=yes",
            *(f"-oSendEnv={name}" for name in variables),
        ]
        for argument in (argument for argument in arguments if argument.startswith(_CONTROL_PATH)):
            socket = Path(argument[len(_CONTROL_PATH) :])
            os.chdir(socket.parent)  # a socket's path has room for about 100 bytes
            options.append(f"-o{_CONTROL_PATH}{socket.name}")
    os.execv(program, [script.name, *options, *arguments])


if __name__ == "__main__":
    try:
        main(Path(sys.argv[0]), sys.argv[1:])
    except (OSError, KeyError) as error:
        sys.exit(f"hermes-stacks: the ssh guard failed: {error}")
