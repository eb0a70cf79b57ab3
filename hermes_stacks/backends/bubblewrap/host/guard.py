"""Starts the sandbox of the bubblewrap backend, as the policy beside this file says.

With arguments, it runs that one command. Without, its first process serves Hermes's plugin, and takes
`hermes-stacks shell` in through a socket that commands cannot see: its door.
"""

from __future__ import annotations

import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.sandbox.bwrap import start
from hermes_stacks.host_agent.sandbox.file_view import FileView, system_view
from hermes_stacks.host_agent.sandbox.hermes_mounts import CREDENTIAL_FILES, shared_folders
from hermes_stacks.host_agent.sandbox.lasting_home import LASTING_HOME, SHOWN_HOME
from hermes_stacks.host_agent.sandbox.shell import SHELL, on_a_new_terminal, say_it_is_new, terminal_kind
from hermes_stacks.host_agent.system.env_file import stack_variables


def commands_view(policy: dict[str, Any], policy_file: Path) -> FileView:
    view, hermes_home, home = system_view(), Path(policy["home"]), policy["account_home"]
    if home != "/":
        view.empty(home)
    view.show(*(f"{home}/{name}" for name in policy["home_allow"]))
    view.hide(*policy["hidden"])
    view.hide_sockets()
    view.show(*shared_folders(hermes_home))  # the model is told of skills and uploads by these paths
    for path in map(Path, policy["shared"]):
        if path.parent != hermes_home / CREDENTIAL_FILES:
            view.show(path)
        elif path.exists():
            view.bind(path, f"{home}/.hermes/{path.name}", writable=False)
    # Covered at once. It is there so that the first process sees when the policy is replaced.
    for source in (policy_file, os.devnull):
        view.bind(source, "/run/hermes-stacks/policy", writable=False)
    for bind in policy["binds"]:
        view.bind(*bind)
    # Last, because bwrap would follow the links that commands leave here to make a mount point.
    kept = hermes_home / "sandboxes" / "bubblewrap"
    kept.mkdir(mode=0o700, parents=True, exist_ok=True)
    view.bind(kept, "/var/tmp", writable=True)
    return view


def _doors() -> list[Path]:
    """Changes to TMPDIR and lists the sandboxes' door sockets there, oldest first.

    The paths are relative, since a socket's path has room for 100 bytes.
    """
    os.chdir(os.environ["TMPDIR"])
    return sorted(Path().glob("bubblewrap-*.door"), key=os.path.getmtime)


def _knock(door: Path) -> socket.socket | None:
    way = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        way.connect(door.name)
    except OSError:  # its sandbox has ended
        door.unlink(missing_ok=True)
        return None
    return way


def _is_the_agents() -> bool:
    """Tells whether this is the agent's sandbox. The agent's login files must not reach a proof's."""
    return "HERMES_STACKS_MENDS" in os.environ and "HERMES_STACKS_SCRATCH" not in os.environ


def _open_door() -> None:
    """Opens the socket for `hermes-stacks shell` as descriptor 3. In a proof's sandbox it has no name."""
    door = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if _is_the_agents():
        for earlier in _doors():
            _knock(earlier)
        door.bind(f"bubblewrap-{os.urandom(4).hex()}.door")
    os.set_inheritable(os.dup2(door.detach(), 3), True)


def _run_in_live_sandbox(command: list[str]) -> None:
    """Runs the command in a live sandbox and exits with its status. Returns only if there is none."""
    for way in filter(None, map(_knock, _doors())):
        line, far_line = socket.socketpair()
        with far_line:
            socket.send_fds(way, [json.dumps(command).encode()], [0, 1, far_line.fileno(), 2])
        status = line.recv(8)
        sys.exit(int(status) if status.isdigit() else 137)


def _run(script: Path, command: list[str]) -> None:
    has_lasting_home = command[:1] == [SHELL] or (not command and _is_the_agents())
    if command[:1] == [SHELL]:
        python = os.path.realpath(sys.executable)
        command = on_a_new_terminal(python, command[1:], terminal_kind()) if os.isatty(0) else command[1:]
        _run_in_live_sandbox(command)
        say_it_is_new()
    if not command:
        _open_door()
    policy_file = script.with_suffix(".json")
    policy = json.loads(policy_file.read_text("utf-8"))
    home = policy["account_home"]
    variables = {"HOME": LASTING_HOME, SHOWN_HOME: home} if has_lasting_home else {"HOME": home}
    variables |= stack_variables(policy)
    start(script, policy, commands_view(policy, policy_file), variables, command)


def main() -> None:
    try:
        _run(Path(sys.argv[0]), sys.argv[1:])
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"hermes-stacks: the bubblewrap guard failed: {error}")
