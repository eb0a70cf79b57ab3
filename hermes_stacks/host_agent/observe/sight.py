"""Tells which of the host's files a sandbox can see, under whatever name. Its argument is JSON.

`identify` runs on the host. `search` runs in the sandbox, or looks into one through /proc.
"""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def _mounts(pid: str) -> list[tuple[str, Path, Path]]:
    """Lists each mount's device, the folder of that device which it shows, and its place."""
    rows = [line.split() for line in os.fsdecode(Path("/proc", pid, "mountinfo").read_bytes()).split("\n")]
    plain = [
        [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), word) for word in row] for row in rows
    ]
    return [(row[2], Path(row[3]), Path(row[4])) for row in plain if row]


def _identity(path: str | Path) -> list[int]:
    with suppress(OSError):
        found = os.stat(path)
        return [found.st_dev, found.st_ino]
    return []


def identify(paths: list[str]) -> dict[str, Any]:
    """Gives, for each path that exists, its identity, its device, and its name on that device."""
    found, mounts = {}, _mounts("self")
    for path in filter(_identity, paths):
        real = Path(os.path.realpath(path))
        device, folder, place = max(
            (mount for mount in reversed(mounts) if real.is_relative_to(mount[2])),
            key=lambda m: len(m[2].parts),
        )
        found[path] = _identity(path), device, str(folder / real.relative_to(place))
    return found


def search(things: dict[str, Any], with_parts: list[str], pid: str) -> dict[str, str]:
    """Gives the place of each thing that is in sight. For those in `with_parts`, a part of it counts too."""
    root = "" if pid == "self" else f"/proc/{pid}/root"
    found = {path: path for path, thing in things.items() if _identity(root + path) == thing[0]}
    for device, folder, place in _mounts(pid):
        for path, (identity, its_device, name) in things.items():
            if device != its_device:
                continue
            if Path(name).is_relative_to(folder):
                inside = place / Path(name).relative_to(folder)
                if _identity(f"{root}{inside}") == identity:  # and so is not covered by another mount
                    found.setdefault(path, str(inside))
            elif (
                path in with_parts
                and folder.is_relative_to(name)
                and _identity(f"{root}{place}")[:1] == identity[:1]
            ):
                found.setdefault(path, str(place))
    return found


if __name__ == "__main__":
    function, *arguments = json.loads(sys.argv[1])
    print(json.dumps(identify(*arguments) if function == "identify" else search(*arguments)))
