"""Puts a restore's staged files in place by renaming alone, and takes that back from any point."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from hermes_stacks.host_agent.backup.home_contents import is_saved_in_part
from hermes_stacks.host_agent.backup.sqlite_copy import SIDECARS
from hermes_stacks.host_agent.backup.unpacking import folder_at
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system.deletion import mounts_in

Moves = dict[str, bool]
"""For each path that is replaced, whether something was there before."""


def mode_at(folder: int, name: str) -> int:
    """Returns the mode of what is at the name, or 0."""
    try:
        return os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return 0


def _planned(part: str, live: int, staged: int, above: list[str]) -> Iterator[tuple[str, bool]]:
    for name in os.listdir(staged):
        steps, new, old = [*above, name], mode_at(staged, name), mode_at(live, name)
        if stat.S_ISDIR(new) and stat.S_ISDIR(old) and is_saved_in_part(part, steps):
            with folder_at(live, [name]) as live_inner, folder_at(staged, [name]) as staged_inner:
                yield from _planned(part, live_inner, staged_inner, steps)
            continue
        yield "/".join(steps), bool(old)
        # SQLite would apply the old database's log to the new one.
        for sidecar in (name + ending for ending in SIDECARS if len(os.fsencode(name + ending)) < 256):
            if (is_there := bool(mode_at(live, sidecar))) or (part == "memory" and name.endswith(".db")):
                yield "/".join([*above, sidecar]), is_there


def plan(part: str, place: Path, top: int, staged: str) -> Moves:
    with folder_at(top, [staged]) as new:
        moves = dict(_planned(part, top, new, []))
    for mount in map(Path, mounts_in(place)):
        if any(str(path) in moves for path in (mount, *mount.parents)):
            raise Refused(
                f"{place / mount} is a mount, which the restore would have to move. Unmount it first."
            )
    return moves


def _move(top: int, source: list[str], target: list[str]) -> None:
    """Renames a path below `top`. Does nothing if the source is missing."""
    with contextlib.suppress(FileNotFoundError), folder_at(top, source[:-1]) as origin:
        mode = os.lstat(source[-1], dir_fd=origin).st_mode
        with folder_at(top, target[:-1], make=True) as destination:
            # A folder can change its parent only while it is writable.
            if read_only := bool(os.geteuid() and stat.S_ISDIR(mode) and not mode & stat.S_IWUSR):
                os.chmod(source[-1], mode | stat.S_IWUSR, dir_fd=origin)
            os.rename(source[-1], target[-1], src_dir_fd=origin, dst_dir_fd=destination)
            if read_only:
                os.chmod(target[-1], mode, dir_fd=destination)


def _exists(top: int, steps: list[str]) -> bool:
    with contextlib.suppress(FileNotFoundError), folder_at(top, steps[:-1]) as folder:
        return bool(mode_at(folder, steps[-1]))
    return False


def forward(top: int, moves: Moves, staged: str, aside: str) -> None:
    for path in moves:
        steps = path.split("/")
        _move(top, steps, [aside, *steps])
        _move(top, [staged, *steps], steps)


def back(top: int, moves: Moves, staged: str, aside: str) -> None:
    for path, was_there in moves.items():
        steps = path.split("/")
        is_aside = _exists(top, [aside, *steps])
        if (is_aside or not was_there) and not _exists(top, [staged, *steps]):
            _move(top, steps, [staged, *steps])
        if is_aside:
            _move(top, [aside, *steps], steps)
    folders = {parent for path in moves for parent in Path(aside, path).parents if parent.name}
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError), folder_at(top, folder.parts[:-1]) as parent:
            os.rmdir(folder.name, dir_fd=parent)
