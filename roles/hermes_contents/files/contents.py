"""Records an installation's files, tells what has changed since, and replaces it in one step. Python 3.9.

Usage: contents.py PREFIX shared|own check|look|finish [PLACE]
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from typing import Any

RECORD, MARK = ".contents", ".complete"
LOCK = ".lock"  # uv leaves it in any environment that it is pointed at
Found = dict[str, os.stat_result]


def walk(root: str, with_bytecode: bool, folder: str = "") -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(f"{root}/{folder}") as entries:
        for entry in entries:
            name = folder + entry.name
            if name not in (RECORD, LOCK) and (with_bytecode or entry.name != "__pycache__"):
                yield name, (status := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(status.st_mode):
                    yield from walk(root, with_bytecode, name + "/")


def content(path: str, status: os.stat_result) -> str:
    if not stat.S_ISREG(status.st_mode):
        return os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def read_record(prefix: str) -> Any:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(f"{prefix}/{RECORD}") as file:
        record = json.load(file)
        return record["made"], record["files"]
    return None


def against_record(prefix: str, found: Found, files: dict[str, list[Any]]) -> Iterator[str]:
    for name, status in found.items():
        if name not in files:
            yield f"{name} is new"
            continue
        mode, owner, changed_at, recorded = files[name]
        if (status.st_mode, status.st_uid) != (mode, owner):
            yield f"{name} has another mode or owner"
        # No program can set a file's ctime, so one that still has its own need not be read.
        elif status.st_ctime_ns != changed_at and content(f"{prefix}/{name}", status) != recorded:
            yield f"{name} is edited"
    yield from (f"{name} is gone" for name in files.keys() - found.keys())


def against_mark(prefix: str, found: Found) -> Iterator[str]:
    """Release 0.1.0 kept no record. But it wrote the mark last, so whatever is younger was changed."""
    installed = found[MARK].st_ctime_ns
    for name in (name for name, status in found.items() if status.st_ctime_ns > installed):
        cache = f"{name}/__pycache__"  # where it is left out, making it still changes its folder
        is_left_out = cache not in found and os.path.isdir(f"{prefix}/{cache}")
        if not (is_left_out and os.stat(f"{prefix}/{cache}").st_ctime_ns > installed):
            yield f"{name} is younger than the installation"


def state(prefix: str, shared: bool) -> str:
    """Names the time of the installation, so that each stack which shares it learns of a repair."""
    if not os.path.exists(f"{prefix}/{MARK}") or os.stat(prefix).st_uid != os.geteuid():
        return "not installed whole"
    try:
        found, record = dict(walk(prefix, shared)), read_record(prefix)
        changes = sorted(against_record(prefix, found, record[1]) if record else against_mark(prefix, found))
    except OSError as error:
        changes = [f"{error.filename} cannot be read"]
    if changes:
        more = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
        return ascii(f"changed ({', '.join(changes[:3])}{more})")[1:-1]
    return f"as installed at {record[0]}" if record else "as installed"


def spare_place(prefix: str) -> str:
    """As long as the prefix, so that one can stand for the other even in a compiled file."""
    parent, name = os.path.split(os.fsencode(prefix))
    return os.fsdecode(os.path.join(parent, (b"-" if name[:1] == b"_" else b"_") + name[1:]))


def relocate(place: str, prefix: str) -> None:
    """Installers write their own path into scripts, links and programs."""
    pairs = {(os.fsencode(way(place)), os.fsencode(way(prefix))) for way in (str, os.path.realpath)}

    def moved(text: bytes) -> bytes:
        for old, new in pairs:
            text = text.replace(old, new) if len(old) == len(new) else text
        return text

    for name, status in list(walk(place, True)):
        path = os.fsencode(f"{place}/{name}")
        if stat.S_ISLNK(status.st_mode) and (target := moved(os.readlink(path))) != os.readlink(path):
            os.unlink(path)
            os.symlink(target, path)
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                text = file.read()
            if (wanted := moved(text)) != text:
                os.unlink(path)  # it may be read-only, or a hard link into a cache
                with open(path, "xb") as file:
                    file.write(wanted)
                os.chmod(path, stat.S_IMODE(status.st_mode))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # bytecode depends on it
    os.utime(f"{place}/{MARK}")


def write_record(place: str, shared: bool) -> None:
    files = {
        name: [status.st_mode, status.st_uid, status.st_ctime_ns, content(f"{place}/{name}", status)]
        for name, status in walk(place, shared)
    }
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{place}/{RECORD}")  # never through a link that a build left
    with open(f"{place}/{RECORD}", "x") as file:
        json.dump({"made": time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime()), "files": files}, file)


def exchange(place: str, prefix: str) -> None:
    """In one step where the system can, since other stacks' agents are running from the prefix."""
    import ctypes
    import shutil

    here, swap = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if not rename or rename(here, os.fsencode(place), here, os.fsencode(prefix), swap):
        shutil.rmtree(f"{place}.old", ignore_errors=True)
        os.rename(prefix, f"{place}.old")
        os.rename(place, prefix)
        place += ".old"
    shutil.rmtree(place, ignore_errors=True)


def main(prefix: str, kind: str, action: str, place: str = "") -> None:
    # Your own Hermes writes bytecode as it runs.
    prefix, shared = os.path.normpath(prefix), kind == "shared"
    if action == "check":
        print(state(prefix, shared))
    elif action == "look":
        intact = state(prefix, shared).startswith("as installed")
        place = spare_place(prefix) if os.path.lexists(prefix) else prefix
        print(json.dumps({"intact": intact, "recorded": bool(read_record(prefix)), "place": place}))
    elif os.path.normpath(place) == prefix:
        write_record(prefix, shared)
    else:
        relocate(place, prefix)
        write_record(place, shared)
        exchange(place, prefix)


if __name__ == "__main__":
    os.umask(0o022)
    main(*sys.argv[1:])
