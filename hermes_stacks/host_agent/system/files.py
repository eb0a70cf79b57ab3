"""Reads and writes files in folders that the agent's account can also write to."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import Refused

_LARGEST = 4 * 2**20


def _owner_names(status: os.stat_result) -> tuple[str, str]:
    user, group = str(status.st_uid), str(status.st_gid)
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(status.st_uid).pw_name
        group = grp.getgrgid(status.st_gid).gr_name
    return user, group


def ownership(status: os.stat_result) -> str:
    return "{}:{} {:04o}".format(*_owner_names(status), stat.S_IMODE(status.st_mode))


def _is_a_stacks(uid: int) -> bool:
    try:
        return pwd.getpwuid(uid).pw_gecos.startswith("hermes-stacks ")
    except KeyError:
        return False


def require_safe_parents(path: str, account: str) -> None:
    """Refuses a path if an agent's account can write to a folder above it.

    Root works by path, which is safe only if the account can rename no step of the way.
    """
    for parent in {*Path(path).parents, *Path(path).resolve().parents}:
        if not parent.exists():
            continue
        status = parent.stat()
        user, group = _owner_names(status)
        writable = status.st_mode & stat.S_IWOTH or (group == account and status.st_mode & stat.S_IWGRP)
        if user == account or writable or _is_a_stacks(status.st_uid):
            raise Refused(
                f"an agent could swap {path} for a link, as it can write to {parent}. Choose another path."
            )


def read_bytes(path: Path | str) -> bytes | None:
    """Reads a regular file, and returns None for anything else. A link is never followed."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if isinstance(error, PermissionError):
            raise
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        return os.read(descriptor, _LARGEST)
    finally:
        os.close(descriptor)


def read_text(path: Path | str) -> str | None:
    content = read_bytes(path)
    return None if content is None else content.decode("utf-8-sig", errors="replace")


def read_json(path: Path | str) -> Any:
    try:
        return json.loads(read_text(path) or "null")
    except ValueError:
        raise Refused(f"{path} is damaged. Delete it and run `up` again.") from None


def sync(folder: Path) -> None:
    """Flushes a folder to disk, so that what was renamed in it outlasts a power cut."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_together(files: Mapping[Path, tuple[str | bytes, int]], group: str | None = None) -> None:
    """Writes the files, staging all of them before any goes live, so a full disk changes nothing."""
    staged = {}
    try:
        for path in files:  # beforehand, since one file's name may begin with another's
            remove_staged(path)
        for path, (text, mode) in files.items():
            descriptor, staged[path] = tempfile.mkstemp(dir=path.parent, prefix=f".staged-{path.name}-")
            with open(descriptor, "wb") as file:
                if group:
                    os.fchown(descriptor, 0, pwd.getpwnam(group).pw_gid)
                os.fchmod(descriptor, mode)
                file.write(text.encode() if isinstance(text, str) else text)
                file.flush()
                os.fsync(descriptor)
        for path, temporary in staged.items():
            os.replace(temporary, path)
        for folder in {path.parent for path in files}:
            sync(folder)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None
    finally:
        for temporary in staged.values():
            Path(temporary).unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_together({path: (json.dumps(value, indent=2) + "\n", 0o600)})


def remove_staged(path: Path) -> None:
    """Deletes the staged copies of a file that a killed run left."""
    for leftover in path.parent.glob(f".staged-{path.name}-*"):
        remove_file(leftover)


def remove_file(path: Path) -> None:
    """Deletes a file or a link.

    A folder of that name is the account's doing, and is left without an error.
    """
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
