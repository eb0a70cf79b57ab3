"""Directories that are built once per recipe and shared by every lab on the machine."""

import fcntl
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tests.lab.shell import LabError


def root() -> Path:
    # Inside a lab the place is pinned, because tests change HOME.
    if pinned := os.environ.get("HERMES_LAB_CACHE"):
        return Path(pinned)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hermes-stacks" / "lab"


def cached(name: str, recipe: object, build: Callable[[Path], object], *, option: str = "") -> Path:
    """Return the directory that `build` fills for `recipe`; `option` is the flag that asks for it."""
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    entry = root() / f"{name}-{digest}"
    if entry.exists():
        return entry
    if "HERMES_LAB" in os.environ:
        raise LabError(f"{name} is not built and a lab has no network: start with ./scripts/lab {option}")
    # Images hold setuid programs, which other users of this machine must not reach.
    root().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (root() / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            started = time.monotonic()
            print(f"lab: building {name}", file=sys.stderr)
            partial = root() / f".{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(entry)
            print(f"lab: built {name} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return entry
