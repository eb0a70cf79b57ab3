"""Each lab's directory, locked while the lab lives."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.lab import cgroups
from tests.lab.shell import CommandError, LabError, run

# Not /tmp, which is often in memory. The path is short enough for sockets.
PARENT = Path("/var/tmp")
PREFIX = "hermes-lab-"


def current() -> Path:
    if directory := os.environ.get("HERMES_LAB"):
        return Path(directory)
    raise LabError("hosts start only inside a lab: use ./scripts/lab --hosts 0 -- COMMAND")


@contextmanager
def new_lab() -> Iterator[Path]:
    """Sweep what killed labs left, then make a directory for this one."""
    for directory in PARENT.glob(f"{PREFIX}*"):
        _sweep(directory)
    directory = Path(tempfile.mkdtemp(prefix=PREFIX, dir=PARENT))
    with (directory / "locking").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Renamed only now, so that no sweep sees it unlocked.
        (directory / "locking").rename(directory / "lock")
        try:
            (directory / "hosts").mkdir()
            (directory / "ssh_config.d").mkdir()
            yield directory
        finally:
            _remove_lab(directory)


def remove_files(directory: Path) -> None:
    """Delete a tree, even if a host made files in it immutable."""
    try:
        run("rm", "-rf", directory)  # unlike rmtree it goes on, so that only a few files need chattr
    except CommandError:
        run("find", directory, "-xdev", "-type", "f,d", "-exec", "chattr", "-i", "-a", "{}", "+")
        shutil.rmtree(directory)


def _sweep(directory: Path) -> None:
    try:
        # Anyone may create names in PARENT; only root's are labs.
        if directory.lstat().st_uid == 0:
            with (directory / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove_lab(directory)
    except (BlockingIOError, FileNotFoundError):
        pass  # It is running, starting, or being swept by another lab.
    except OSError as error:
        print(f"lab: could not sweep {directory}: {error}", file=sys.stderr)


def _remove_lab(directory: Path) -> None:
    for host in directory.glob("hosts/*"):
        cgroups.remove(host)
        remove_files(host)
    shutil.rmtree(directory)
