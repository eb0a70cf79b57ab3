"""Copies a database through SQLite, which gives a whole copy while others write to it."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from typing import IO

from hermes_stacks.host_agent.system.processes import forked

SQLITE_MAGIC = b"SQLite format 3\0"
SIDECARS = ("-wal", "-shm", "-journal")
_BUSY_SECONDS = 20
_BUSY_OR_LOCKED = (5, 6)


def _give_up_when_locked(status: int, *_: int) -> None:
    if status in _BUSY_OR_LOCKED:
        raise sqlite3.OperationalError("it stayed locked")


def _damage(database: sqlite3.Connection) -> str:
    try:
        return "" if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",) else "it is damaged"
    except sqlite3.Error as error:  # the host's SQLite may be too old for the tables
        return "it is damaged" if "image is malformed" in str(error) else ""


def _copy_as_owner(
    folder: int, name: str, status: os.stat_result, path: str, check: bool
) -> tuple[bool, str]:
    copy = sqlite3.connect(path)
    for pragma in ("journal_mode=OFF", "synchronous=OFF", "locking_mode=EXCLUSIVE", "user_version=1"):
        copy.execute(f"PRAGMA {pragma}")
    os.unlink(path)
    os.fchdir(folder)
    if os.geteuid() == 0:  # SQLite opens files by name, and the agent can swap any of them for a link
        os.chroot(".")
        os.setgroups([])
        os.setgid(status.st_gid)
        os.setuid(status.st_uid)
    try:
        with contextlib.closing(sqlite3.connect(f"./{name}", timeout=_BUSY_SECONDS)) as live:
            live.backup(copy, progress=_give_up_when_locked)
            return True, _damage(live) if check else ""
    except sqlite3.Error as error:
        return False, str(error)


@contextlib.contextmanager
def database_copy(
    folder: int, name: str, status: os.stat_result, scratch: str, *, check: bool
) -> Iterator[tuple[IO[bytes] | None, str]]:
    """Copies a database. Yields the copy, or None if that failed, and what is wrong with the database."""
    descriptor, path = tempfile.mkstemp(dir=scratch, prefix=".database-")
    child, reading = forked(lambda: json.dumps(_copy_as_owner(folder, name, status, path, check)))
    with open(descriptor, "rb") as copy, open(reading) as pipe:
        answer = pipe.read()
        os.waitpid(child, 0)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        if not answer or "disk is full" in answer:
            raise OSError(
                f"the database {name!a} could not be copied. See whether {scratch} has room for it."
            )
        is_copied, trouble = json.loads(answer)
        yield copy if is_copied else None, trouble
