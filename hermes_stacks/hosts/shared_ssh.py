"""One OpenSSH connection to a host, which all of a user's commands, providers and playbooks share."""

import fcntl
import hashlib
import os
import socket
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.openssh import LoginRefused, Route, log_in, route_to
from hermes_stacks.spec.host import Host

NO_ROOM = "Session open refused by peer"  # what ssh says at sshd's MaxSessions
_MOST_CONNECTIONS = 32
_route_to = cache(route_to)
_held: dict[Path, socket.socket] = {}


def _folder() -> Path:
    """Returns the user's private folder for connection sockets, and makes it if needed.

    It is not in TMPDIR, which on macOS leaves too few of the 104 bytes that a socket's path may have.
    """
    folder = Path(f"/tmp/hermes-stacks-ssh-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise StackError(f"{folder} is not private to you, so it cannot hold SSH connections. Remove it.")
    return folder


def _hold(path: Path) -> bool:
    """Returns whether a connection is at `path`. If so, keeps it open for as long as this process runs."""
    client = socket.socket(socket.AF_UNIX)
    try:
        client.connect(str(path))
        greeted = bool(client.recv(64))
    except OSError:
        greeted = False
    unneeded = _held.pop(path, None) if greeted else client
    if greeted:
        _held[path] = client
    if unneeded:
        unneeded.close()
    return greeted


def _connect(host: Host, route: Route, path: Path) -> None:
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _hold(path):
            return
        path.unlink(missing_ok=True)
        try:
            log_in(host, route, path)
        except LoginRefused:
            # A login that asks for a password or a code works through the user's own ControlMaster.
            # The host's key has just been checked, but a pinned one may not be what that connection trusts.
            if host.host_key or "controlpath" not in route.settings:
                raise
            path.symlink_to(os.path.abspath(os.path.expanduser(route.settings["controlpath"][0])))
            if not _hold(path):
                raise
        _hold(path)


def ssh_options(host: Host) -> Iterator[list[str]]:
    """Yields the options with which ssh joins a shared connection, logging in if needed.

    After NO_ROOM, take the next, which are for another connection.
    """
    route = _route_to(host)
    name = hashlib.sha256(repr((route.settings, host.host_key)).encode()).hexdigest()[:20]
    for number in range(_MOST_CONNECTIONS):
        _connect(host, route, path := _folder() / f"{name}-{number}")
        # With no configuration and no way out, this ssh can never log in by itself.
        yield ["-F", os.devnull, f"-oControlPath={path}", "-oProxyCommand=false", "-oLogLevel=ERROR"]
    raise StackError(f"{host} opens no more sessions. Raise MaxSessions in its sshd, or lower --parallel.")
