"""Copies an agent's folders in passes. Each pass has only what changed since the one before.

A pass is a stream in the format of a backup, in which a character device stands for a deleted path. The
old host lists what it has sent in the order of the walk, so the next pass compares in little memory.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from hermes_stacks.host_agent.backup.archive import (
    END,
    READ_ERRORS,
    Damaged,
    Entry,
    Reader,
    beginning,
    header,
    steps_of,
)
from hermes_stacks.host_agent.backup.backup_names import IdKind
from hermes_stacks.host_agent.backup.home_contents import is_saved_in_part, roots_folders, why_left_out
from hermes_stacks.host_agent.backup.packing import FOLDER_FLAGS, Packer, opened_part, pack, path_of
from hermes_stacks.host_agent.backup.sqlite_copy import SIDECARS
from hermes_stacks.host_agent.backup.swapping import mode_at
from hermes_stacks.host_agent.backup.unpacking import Unpacker, folder_at
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.sandbox.hermes_mounts import CREDENTIAL_FILES
from hermes_stacks.host_agent.system.deletion import mounts_in, remove_tree

_DELETED = tarfile.CHRTYPE
_DATABASE = " database"
_COARSEST_TIME_NS = 2 * 10**9  # a file that changed so lately may change again without a new time


def why_not_moved(part: str, steps: list[str]) -> str:
    """Returns why a path stays behind, or "". The rules are a backup's, but logins and logs come along."""
    reason = why_left_out(part, steps)
    is_the_stacks = len(steps) == 1 and steps[0].startswith((".env", ".op.env", CREDENTIAL_FILES))
    return "" if "credential" in reason and not is_the_stacks else reason


def _has_a_log(folder: int, database: str) -> bool:
    """Tells whether a database may have changed, though its own file has not."""
    return any(mode_at(folder, database + ending) for ending in SIDECARS if len(os.fsencode(database)) < 248)


class _Changes(Packer):
    """Writes what differs from the `earlier` list, and each path with its state to the list `now`."""

    def __init__(self, earlier: IO[str], now: IO[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._earlier, self._now = map(json.loads, earlier), now
        self._next = next(self._earlier, None)
        self._settled_before = time.time_ns() - _COARSEST_TIME_NS
        self._above: list[str] = []
        self._unwritten: list[tuple[list[str], os.stat_result]] = []
        """The folders above that need an entry only once something in them has one."""

    def leaves_out(self, steps: list[str]) -> str | None:
        return why_not_moved(self.part, steps) or None

    def _leave(self, depth: int) -> None:
        del self._above[depth:]
        self._unwritten = [each for each in self._unwritten if len(each[0]) <= depth]

    def _write_folders(self) -> None:
        for steps, status in self._unwritten:
            self.write(header(self.begin("/".join(steps), status, tarfile.DIRTYPE)))
        self._unwritten = []

    def _earlier_state(self, steps: list[str] | None) -> str:
        """Returns a path's state in the earlier list, and writes what the walk has passed as deleted."""
        while self._next and (steps is None or self._next[0] <= steps):
            (path, state), self._next = self._next, next(self._earlier, None)
            if path == steps:
                return str(state)
            if path[:-1] == self._above[: len(path) - 1]:  # or it has gone with its folder
                self._leave(len(path) - 1)
                self._write_folders()
                self.write(header(self.begin("/".join(path), os.stat_result((0,) * 10), _DELETED)))
        return ""

    def add(self, folder: int, steps: list[str], status: os.stat_result) -> int | None:
        state, earlier = f"{status.st_ino} {status.st_ctime_ns} {status.st_size}", self._earlier_state(steps)
        sidecars, inner, noted = ["/".join(steps) + ending for ending in SIDECARS], None, ""
        is_settled = status.st_ctime_ns < self._settled_before
        self._leave(len(steps) - 1)
        try:
            if earlier == state + _DATABASE and not _has_a_log(folder, steps[-1]):
                self.avoided.update(dict.fromkeys(sidecars, ""))
            elif earlier != state:
                self._write_folders()
                inner = super().add(folder, steps, status)
            elif stat.S_ISDIR(status.st_mode):
                inner = os.open(steps[-1], FOLDER_FLAGS, dir_fd=folder)
                self._unwritten.append((steps, status))
            noted = state + _DATABASE * (sidecars[0] in self.avoided) if is_settled else ""
        finally:
            print(json.dumps([steps, noted]), file=self._now)
        self._above += steps[-1:] if inner is not None else []
        return inner

    def finish(self) -> None:
        self._earlier_state(None)


def send(
    write: Callable[[bytes], object],
    lists: Path,
    policy: str,
    folders: dict[str, str],
    account: str | None,
    ids: IdKind,
) -> None:
    """Writes one pass. `lists` is a folder of ours, which is empty before the first."""
    with contextlib.ExitStack() as opened:

        def packer(write: Callable[[bytes], object], part: str, *more: Any) -> Packer:
            (lists / part).touch()
            earlier, now = (lists / part).open(), (lists / f"{part}.new").open("w")
            return _Changes(opened.enter_context(earlier), opened.enter_context(now), write, part, *more)

        write(beginning("", folders))
        pack(write, policy, folders, account, str(lists), ids, packer)
    for part in folders:
        (lists / f"{part}.new").replace(lists / part)
    write(END)


def _remove(place: Path, folder: int, name: str) -> None:
    if stat.S_ISDIR(mode := mode_at(folder, name)):
        remove_tree(place / name, parent=folder)
    elif mode:
        os.unlink(name, dir_fd=folder)


@contextlib.contextmanager
def _top_of(part: str, folder: str, account: str | None) -> Iterator[tuple[int, Callable[[list[str]], bool]]]:
    """Opens a part. Yields its descriptor, and a test for the paths in it that belong to this host."""
    with (
        opened_part("memory", folder) as outer,
        folder_at(outer, [part] * (part == "sandboxes"), make=True) as top,
    ):
        own = {*mounts_in(path_of(part, folder))}
        own |= {*roots_folders(top, account), "sandboxes"} if part == "memory" else set()
        yield top, lambda steps: "/".join(steps) in own or bool(why_not_moved(part, steps))


def clear(folders: dict[str, str], account: str | None) -> None:
    """Deletes all that a first pass would bring."""

    def empty(part: str, folder: int, above: list[str], is_own: Callable[[list[str]], bool]) -> None:
        for steps in ([*above, name] for name in os.listdir(folder) if not is_own([*above, name])):
            if stat.S_ISDIR(mode_at(folder, steps[-1])) and is_saved_in_part(part, steps):
                with folder_at(folder, steps[-1:]) as inner:
                    empty(part, inner, steps, is_own)
            else:
                _remove(path_of(part, folders[part]).joinpath(*above), folder, steps[-1])

    for part, folder in folders.items():
        if os.path.isdir(path_of(part, folder)):
            with _top_of(part, folder, account) as (top, is_own):
                empty(part, top, [], is_own)


class _Updater(Unpacker):
    """Applies a pass to folders that nothing else is using."""

    def apply(self, place: Path, entry: Entry) -> None:
        folder, name = self.folder_of(entry), entry.steps[-1]
        if entry.info.isdir() and stat.S_ISDIR(mode_at(folder, name)):
            os.fchmod(self.enter(folder, entry), 0o700)
        else:
            _remove(place.joinpath(*entry.steps[:-1]), folder, name)
            self.add(entry)


def receive(chunks: Iterable[bytes], folders: dict[str, str], account: str | None, ids: IdKind) -> list[str]:
    """Applies one pass, and returns what the old host said of files that it could not send as they are."""
    reader = Reader(chunks)
    try:
        for part, entries in groupby(reader, lambda entry: entry.part):
            with _top_of(part, folders[part], account) as (top, is_own):
                updater, skipped = _Updater(top, account, ids), [""]
                for entry in entries:
                    linked = steps_of(entry.info.linkname) if entry.info.islnk() else []
                    if entry.steps[: len(skipped)] == skipped:
                        continue
                    if is_own(entry.steps) or any(is_own(linked[: end + 1]) for end in range(len(linked))):
                        skipped = entry.steps
                    else:
                        updater.apply(path_of(part, folders[part]), entry)
                updater.leave()
        return [
            f"{part}/{path} {text}."
            for part, notes in reader.notes.items()
            for path, text in [
                *notes["warnings"].items(),
                *((at, "is a mount, and stays") for at, why in notes["left_out"].items() if why == "a mount"),
            ]
        ][:20]
    except (Damaged, *READ_ERRORS, LookupError, ValueError, OverflowError):
        raise Refused("the data did not arrive whole.") from None
