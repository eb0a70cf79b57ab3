"""Stands in for `ssh` and `scp` on Hermes's PATH.

Hermes has no setting for ssh's options, and would trust a host key at first sight. It is given a host name
that only our configuration resolves, so without this script it reaches nothing. Calls for other hosts, such
as git's, are not about the sandbox, and get neither the stack's key nor its variables.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tty
from pathlib import Path
from typing import Any, NoReturn

from hermes_stacks.host_agent.sandbox.guard_log import tell_operator, tell_withheld
from hermes_stacks.host_agent.sandbox.shell import SHELL, on_a_new_terminal, terminal_kind
from hermes_stacks.host_agent.system.env_file import stack_variables

_SWITCHES = ("-G", "-n", "-q", "-t", "-tt", "-T")
_KEPT = (
    *("-O", "controlmaster", "controlpersist", "batchmode", "connecttimeout"),
    *("serveraliveinterval", "serveralivecountmax"),
)
_REPLACED = ("-i", "-p", "-P", "stricthostkeychecking")


def _refuse(policy: dict[str, Any], option: str) -> NoReturn:
    message = f"refused a call of ssh: the stack does not allow {option}"
    tell_operator(policy["home"], message)
    print(f"hermes-stacks: {message}", file=sys.stderr)
    sys.exit(255)


def _real(program: str, own_folder: Path) -> str:
    folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if Path(folder) != own_folder]
    return shutil.which(program, path=os.pathsep.join(folders)) or sys.exit(
        f"hermes-stacks: {program} is missing"
    )


def _sockets(policy: dict[str, Any]) -> Path:
    """Returns the folder for ssh's control sockets.

    Hermes 0.23 would share one folder among the proof, the agent and every other Hermes of the account.
    """
    return Path(os.environ.get("HERMES_STACKS_SCRATCH") or policy["tmp"], "hermes-ssh")


def _rebuilt(policy: dict[str, Any], program: str, rest: list[str]) -> list[str]:
    variables = stack_variables(policy)
    os.environ.update(variables)
    options = ["-F", policy["config"], "-oStrictHostKeyChecking=yes"]
    options += [f"-oSendEnv={name}" for name in variables]
    socket = ""
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word in _SWITCHES:
            options.append(word)
            continue
        flag, value = word[:2], word[2:] or (rest.pop(0) if rest else "")
        key, _, setting = value.partition("=")
        name = key.lower() if flag == "-o" else flag
        if name in _KEPT:
            options += [flag, value]
        elif name == "controlpath":
            socket = Path(setting).name
        elif name == "sendenv":
            if setting not in variables:
                tell_withheld(policy["home"], setting)
        elif name not in _REPLACED:
            _refuse(policy, f"-o {key}" if flag == "-o" else flag)
    if program == "scp":
        rest = [word if policy["alias"] in word else os.path.abspath(word) for word in rest]
    if socket:
        _sockets(policy).mkdir(mode=0o700, parents=True, exist_ok=True)
        os.chdir(_sockets(policy))  # a socket's path has room for about 100 bytes
        options.append(f"-oControlPath={socket}")
    return [*options, "--", *rest]  # ssh would read more options after the host


def _in_workspace(workspace: str, command: list[str]) -> str:
    if os.isatty(0):  # the agent's key may not ask for a terminal
        command = on_a_new_terminal("python3", command, terminal_kind())
        tty.setraw(0)
    return f"cd {shlex.quote(workspace)} && exec {shlex.join(command)}"


def _run(script: Path, arguments: list[str]) -> None:
    policy = json.loads(script.with_name("ssh.json").read_text("utf-8"))
    program = _real(script.name, script.parent)
    if arguments[:1] == ["--close-connections"]:
        for socket in _sockets(policy).glob("*.sock"):
            command = [program, "-F", os.devnull, "-S", socket.name, "-O", "exit", policy["alias"]]
            subprocess.run(command, cwd=socket.parent, capture_output=True)
        return
    if arguments[:1] == [SHELL]:
        arguments = ["-T", policy["alias"], _in_workspace(arguments[1], arguments[2:])]
    if any(policy["alias"] in argument for argument in arguments):
        arguments = _rebuilt(policy, script.name, arguments)
    os.execv(program, [script.name, *arguments])


def main() -> None:
    try:
        _run(Path(sys.argv[0]), sys.argv[1:])
    except (OSError, KeyError) as error:
        sys.exit(f"hermes-stacks: the ssh guard failed: {error}")
