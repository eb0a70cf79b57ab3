"""Tests who can really read a stack's secrets, and whether its account can really write its data."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import socket
import sqlite3
import stat
import struct
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hermes_stacks.host_agent.protocol import SECRET_FILES, Finding, FindingKind, Refused
from hermes_stacks.host_agent.system import processes
from hermes_stacks.host_agent.system.users import STRANGER, as_user
from hermes_stacks.host_agent.update import generations

_ACLS = ("system.posix_acl_access", "system.posix_acl_default")
_DATA_FOLDERS = ("sessions", "memories", "cron", "logs")
_DATA_FILES = (
    ".db",
    ".db-wal",
    ".db-shm",
    ".lock",
    ".pid",
    "gateway_state.json",
    "gateway_patches.json",
    "auth.json",
)


def _roots_secrets(policy: str) -> list[str]:
    return sorted(map(str, Path(policy).glob(SECRET_FILES)))


def _secret_files(policy: str, home: str) -> list[str]:
    copies = sorted(map(str, Path(policy, generations.FOLDER).glob("*/.env")))
    return [f"{home}/.env", f"{home}/auth.json", *_roots_secrets(policy), *copies]


def _acls(policy: str, home: str) -> Iterator[tuple[str, str]]:
    folders = [policy, f"{policy}/{generations.FOLDER}", home]
    for path in (*folders, f"{home}/config.yaml", *_secret_files(policy, home)):
        with contextlib.suppress(OSError):
            yield from ((path, name) for name in os.listxattr(path, follow_symlinks=False) if name in _ACLS)


def _members(account: str) -> list[str]:
    gid = pwd.getpwnam(account).pw_gid
    try:
        return [name for name in grp.getgrgid(gid).gr_mem if name != account]
    except KeyError:  # the next update makes the group
        return []


def _readable(paths: list[str]) -> list[str]:
    return [path for path in paths if os.access(path, os.R_OK) and not os.path.islink(path)]


def _runtime_folder(account: str) -> str:
    return f"/run/user/{pwd.getpwnam(account).pw_uid}"


def _answering(sockets: list[str], addresses: list[str]) -> list[str]:
    """Lists the socket files that take a connection, and the addresses at which an engine answers."""
    found = []
    for path in sockets:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as line:
            line.settimeout(2)
            line.connect(path)
            found.append(path)
    for address in addresses:
        host, _, port = address.replace("*", "0.0.0.0").rpartition(":")
        with contextlib.suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), 2) as line:
            line.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            found += [address] if b"api-version:" in line.recv(4096).lower() else []
    return found


def _ways_in(account: str, own_ports: list[int]) -> list[Finding]:
    """Tries the account's sockets and ports as a stranger. An engine or a bus there runs any program."""
    if not os.path.isdir(folder := _runtime_folder(account)):
        return []
    sockets = [f"{folder}/{name}" for name in ("bus", "docker.sock", "podman/podman.sock", "systemd/private")]
    addresses = [
        each for each in processes.listeners(account) if int(each.rpartition(":")[2]) not in own_ports
    ]
    reached = as_user(STRANGER, partial(_answering, sockets, addresses))
    return [Finding("open_socket", place, [account]) for place in reached]


def readers(policy: str, home: str, account: str, own_ports: list[int]) -> list[Finding]:
    """Finds the users who can read the stack's secrets or reach the account's sockets.

    It tries as each user whom a file's owner id, group or ACL could admit, and as a stranger.
    """
    own, paths, members = pwd.getpwnam(account), _secret_files(policy, home), _members(account)
    found = [Finding("altered", f"the ACL of {path}") for path in dict(_acls(policy, home))]
    suspects = {
        user.pw_name: user.pw_uid
        for user in pwd.getpwall()
        if found
        or user.pw_uid in (own.pw_uid, STRANGER)
        or user.pw_gid == own.pw_gid
        or user.pw_name in members
    }
    found += [Finding("group_member", f"the user {name}", [account]) for name in members]
    if _roots_secrets(policy) and (read := as_user(own.pw_uid, partial(_readable, _roots_secrets(policy)))):
        found.append(Finding("reader", f"the account {account}", read[:1]))
    for name, uid in suspects.items():
        if uid and name != account and (read := as_user(uid, partial(_readable, paths))):
            found.append(Finding("reader", f"the user {name}", read[:1]))
    return found + _ways_in(account, own_ports)


def _unwritable(home: str) -> list[str]:
    """Lists the data files and folders that this user cannot write, relative to the home.

    A folder that cannot be entered is named, and not what is in it.
    """
    if not os.access(home, os.R_OK | os.W_OK | os.X_OK):
        return ["."]
    names = [name for name in os.listdir(home) if name.endswith(_DATA_FILES) or name in _DATA_FOLDERS]
    for folder in _DATA_FOLDERS:
        with contextlib.suppress(OSError):
            names += [f"{folder}/{name}" for name in os.listdir(f"{home}/{folder}")]
    paths = {name: f"{home}/{name}" for name in sorted(names)}
    return [
        name
        for name, path in paths.items()
        if not (os.access(path, os.R_OK | os.W_OK) or os.path.islink(path)) and os.path.exists(path)
    ]


def _is_damaged(database: Path) -> bool:
    """Tells from its header whether a database is damaged. The host's SQLite may be too old to read it."""
    try:
        with open(database, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            header, size = file.read(100) or b"", os.fstat(file.fileno()).st_size
    except OSError:
        return False
    if len(header) < 100 or not header.startswith(b"SQLite format 3"):
        return size > 0
    page_size, pages = struct.unpack(">H10xI", header[16:32])
    return bool(size < (2**16 if page_size == 1 else page_size) * pages)


def _write_fault(database: Path) -> FindingKind | None:
    """Begins a write and rolls it back. Returns `locked` or `unwritable` if it fails for that reason."""
    try:
        with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", 10, uri=True)) as opened:
            opened.execute("BEGIN IMMEDIATE")
            opened.rollback()
    except sqlite3.Error as error:  # any other may only say that the host's SQLite is too old
        if "locked" in str(error):
            return "locked"
        if "readonly" in str(error) or "disk I/O" in str(error):
            return "unwritable"
    return None


def _data_faults(home: str) -> list[Finding]:
    found = [Finding("unwritable", os.path.normpath(f"{home}/{name}")) for name in _unwritable(home)[:20]]
    if _is_damaged(database := Path(home, "state.db")):
        time.sleep(2)  # SQLite writes the header before it lengthens the file
        found += [Finding("damaged", str(database))] if _is_damaged(database) else []
    if not found and database.is_file() and (kind := _write_fault(database)):
        found.append(Finding(kind, str(database)))
    with contextlib.suppress(OSError):
        room = os.statvfs(home)
        if room.f_bavail * room.f_frsize < 2**20 or (room.f_files and not room.f_favail):
            found.append(Finding("disk_full", f"the disk of {home}"))
    return found


def data_faults(home: str, account: str | None) -> list[Finding]:
    work = partial(_data_faults, home)
    return [Finding(*each) for each in (as_user(pwd.getpwnam(account).pw_uid, work) if account else work())]


def _give_back(home: str, name: str, user: pwd.struct_passwd) -> None:
    """Makes a file or folder of the home the account's again, with a private mode.

    It follows no link, and leaves alone a file that has another hard link.
    """
    with contextlib.ExitStack() as opened, contextlib.suppress(OSError):
        descriptor = None
        for step in (home, *name.split("/")):
            descriptor = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        assert descriptor is not None
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode) or status.st_nlink == 1:
            os.fchown(descriptor, user.pw_uid, user.pw_gid)
            os.fchmod(descriptor, 0o700 if stat.S_ISDIR(status.st_mode) else 0o600)


def repair(policy: str, home: str, account: str) -> None:
    """Removes other users' access to the secrets, and gives the account back data that it cannot write.

    The seals must be lifted first.
    """
    for path, name in list(_acls(policy, home)):
        os.removexattr(path, name, follow_symlinks=False)
    with contextlib.suppress(FileNotFoundError):
        os.chmod(_runtime_folder(account), 0o700)
    for member in _members(account):
        if subprocess.run(["gpasswd", "--delete", member, account], capture_output=True).returncode:
            raise Refused(f"{member} is in the group {account}, and could not be taken out of it.")
    user = pwd.getpwnam(account)
    for _ in ("the home", "its entries", "theirs"):
        for name in as_user(user.pw_uid, partial(_unwritable, home)):
            _give_back(home, name, user)
