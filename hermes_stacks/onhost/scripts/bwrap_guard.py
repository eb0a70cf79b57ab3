"""Starts a bubblewrap sandbox as the policy beside this file says. This is our only bwrap layout.

With arguments, it runs that one command. Without, its first process serves Hermes's plugin, and takes
`hermes-stacks shell` in through a socket that commands cannot see: its door.
"""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .hermes_mounts import CREDENTIAL_FILES, upload_folders
from .shell import SHELL, on_a_new_terminal, say_it_is_new, terminal_kind

INIT = "/run/hermes-stacks/init"
_ROOT = Path("/")
# Where services keep their sockets and their state. WSL's sockets start programs on Windows.
_EMPTIED = ("/run", "/tmp", "/mnt/wsl", "/mnt/wslg")
_SHOWN_OF_VAR = ("run", "lock", "lib/dpkg", "lib/rpm", "lib/texmf", "cache/fontconfig")
_INHERITED = ("USER", "LOGNAME", "LANG", "TERM", "TZ")


class View:
    """The host's files as commands will see them. Each step covers the ones before it."""

    def __init__(self) -> None:
        self.arguments: list[str] = []
        self._steps: list[tuple[Path, bool]] = []

    def shows(self, path: Path) -> bool:
        return next((shown for above, shown in reversed(self._steps) if path.is_relative_to(above)), False)

    def show(self, path: Path) -> None:
        if os.path.islink(path):
            self.arguments += ["--symlink", os.readlink(path), str(path)]
        elif os.path.exists(path):
            self.arguments += ["--ro-bind", str(path), str(path)]
            self._steps.append((path, True))

    def replace(self, folder: Path, shown: Iterable[Path] = ()) -> None:
        """By a folder in memory that has only `shown`."""
        entries = sorted(shown)
        self.arguments += ["--tmpfs", str(folder)]
        self._steps.append((folder, False))
        for entry in entries:
            if not self.shows(entry):
                self.show(entry)

    def hide(self, name: str) -> None:
        path = Path(os.path.realpath(name))
        if self.shows(path) and os.path.isdir(path):
            self.replace(path)
        elif self.shows(path) and os.path.exists(path):
            self.arguments += ["--ro-bind", os.devnull, str(path)]

    def bind(self, source: str, target: str, writable: bool) -> None:
        self.arguments += ["--bind" if writable else "--ro-bind", source, target]


def socket_files(listing: str) -> set[str]:
    """Of /proc/net/unix."""
    rows = (line.split(" /", 1) for line in listing.split("\n"))
    return {"/" + row[1] for row in rows if len(row) == 2 and "@" not in row[0]}


def _show_host(view: View, binds: list[Any]) -> None:
    """A mount point cannot be made in a read-only folder, so a folder that lacks one is built anew."""
    lacking: dict[Path, list[Any]] = {_ROOT: []}
    for source, target, _ in binds:
        if not os.path.exists(target):
            parent = next(folder for folder in Path(target).parents if os.path.exists(folder))
            lacking.setdefault(parent.resolve(), []).append((source, target, False))
    for folder, missing in sorted(lacking.items()):
        view.replace(folder, folder.iterdir() if os.access(folder, os.R_OK) else ())
        for bind in missing:
            view.bind(*bind)
        view.arguments += ["--remount-ro", str(folder)]


def _hide_what_is_private(view: View, policy: dict[str, Any]) -> None:
    for folder in _EMPTIED:
        view.hide(folder)
    view.hide("/etc/ssh/ssh_config.d")  # root's files seem to be nobody's here, and ssh would not start
    view.replace(Path("/var"), (Path("/var", name) for name in _SHOWN_OF_VAR))
    home = Path(policy["account_home"]).resolve()
    if home != _ROOT:
        plain = [entry for entry in home.iterdir() if not entry.name.startswith(".")]
        view.replace(home, plain + [home / name for name in policy["home_allow"]])
    # The resolver's file is often a link into /run, and pyenv keeps Python in a dot folder.
    for needed in (Path("/etc/resolv.conf"), Path(sys.base_prefix)):
        if not view.shows(needed.resolve()):
            view.show(needed.resolve())
    for path in policy["hidden"]:
        view.hide(path)
    for path in sorted(socket_files(os.fsdecode(Path("/proc/net/unix").read_bytes()))):
        if os.path.exists(path) and Path(path).is_socket():
            view.hide(path)


def layout(policy: dict[str, Any], init: Path) -> list[str]:
    view, hermes_home = View(), Path(policy["home"])
    _show_host(view, policy["binds"])
    view.arguments += ["--dev", "/dev", "--proc", "/proc"]
    _hide_what_is_private(view, policy)
    view.show(hermes_home / "skills")  # the model is told to run their scripts from here
    for folder in upload_folders(hermes_home):
        view.show(folder)
    for file in sorted((hermes_home / CREDENTIAL_FILES).glob("*")):
        view.bind(str(file), f"{policy['account_home']}/.hermes/{file.name}", writable=False)
    view.bind(str(init), INIT, writable=False)
    for bind in policy["binds"]:
        view.bind(*bind)
    # Last, because bwrap would follow the links that commands leave here to make a mount point.
    kept = hermes_home / "sandboxes" / "bubblewrap"
    kept.mkdir(mode=0o700, parents=True, exist_ok=True)
    view.bind(str(kept), "/var/tmp", writable=True)
    return view.arguments


def _doors() -> list[Path]:
    """The oldest first. They are named from their folder, since a socket's path has room for 100 bytes."""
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


def _open_door() -> None:
    """As descriptor 3. A proof's sandbox is not the agent's, so its door has no name."""
    door = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if "HERMES_STACKS_MENDS" in os.environ and "HERMES_STACKS_SCRATCH" not in os.environ:
        for earlier in _doors():
            _knock(earlier)
        door.bind(f"bubblewrap-{os.urandom(4).hex()}.door")
    os.set_inheritable(os.dup2(door.detach(), 3), True)


def _run_in_live_sandbox(command: list[str]) -> None:
    """Returns only if there is none."""
    for way in filter(None, map(_knock, _doors())):
        line, far_line = socket.socketpair()
        with far_line:
            socket.send_fds(way, [json.dumps(command).encode()], [0, 1, far_line.fileno(), 2])
        status = line.recv(8)
        sys.exit(int(status) if status.isdigit() else 137)


def main(script: Path, command: list[str]) -> None:
    python = os.path.realpath(sys.executable)
    if command[:1] == [SHELL]:
        command = on_a_new_terminal(python, command[1:], terminal_kind()) if os.isatty(0) else command[1:]
        _run_in_live_sandbox(command)
        say_it_is_new()
    policy = json.loads(script.with_suffix(".json").read_text("utf-8"))
    arguments = ["bwrap", "--unshare-all", *(["--share-net"] if policy["network"] else [])]
    arguments += ["--new-session", "--cap-drop", "ALL", "--chdir", policy["workdir"]]
    # A server ends when Hermes's socket closes. --die-with-parent would tie it to one of Hermes's threads.
    arguments += ["--die-with-parent"] if command else ["--as-pid-1"]
    arguments += layout(policy, script.with_name("bubblewrap-init"))
    environment = {
        "HOME": policy["account_home"],
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        **{name: os.environ[name] for name in (*_INHERITED, *policy["variables"]) if name in os.environ},
    }
    init = [python, "-IS", INIT, json.dumps(policy["limits"])]
    if not command:
        _open_door()
    os.execvpe("bwrap", [*arguments, *init, *command], environment)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[0]), sys.argv[1:])
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"hermes-stacks: the bubblewrap guard failed: {error}")
