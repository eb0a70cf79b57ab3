"""Locks that end with the process that holds them, and so with its connection."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
from collections.abc import Iterator
from pathlib import Path

# The operator's side sends a byte every few seconds. A laptop that went to sleep closes nothing.
SILENT_SECONDS = 120
UPDATE, STEP = ".update.lock", ".step.lock"  # in the policy folder


@contextlib.contextmanager
def locked(path: Path, *, announce: bool = False, wait: bool = True) -> Iterator[bool]:
    """Holds a lock on the file, and yields True. Without `wait`, yields False if another has the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_CREAT | os.O_RDWR, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            if announce:
                print("waiting", flush=True)
            if held := wait:
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield held


def until_released() -> None:
    print("locked", flush=True)
    while select.select([0], [], [], SILENT_SECONDS)[0] and os.read(0, 4096):
        pass


def hold(policy: str, name: str) -> None:
    """Holds one of the locks that all the stacks on a host share, until the operator releases it."""
    with locked(Path(policy).parent / f".{name}.lock", announce=True):
        until_released()
