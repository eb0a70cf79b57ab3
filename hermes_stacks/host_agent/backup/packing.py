"""Writes a folder as one part of a backup. It works by descriptor, so no link can send it elsewhere."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import stat
import tarfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.backup.archive import header, json_member, mark_holes, padding
from hermes_stacks.host_agent.backup.backup_names import HALF_RESTORED, RESTORED, IdKind
from hermes_stacks.host_agent.backup.home_contents import roots_folders, why_left_out
from hermes_stacks.host_agent.backup.owners import Ids, ids_of
from hermes_stacks.host_agent.backup.sqlite_copy import SIDECARS, SQLITE_MAGIC, database_copy
from hermes_stacks.host_agent.backup.tar_stream import CHUNK
from hermes_stacks.host_agent.system.deletion import mounts_in

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAY_NOT_OPEN = "is saved as it was found, but may not open"
_MOST_NOTES = 1000
_ATTEMPTS = 3
_CHANGED = "kept changing while it was read, and may be saved half-written"


def folders_of(paths: Mapping[str, Any]) -> dict[str, str]:
    """Returns the folder of each part, given a host's `home` and `workspace`."""
    keys = {"memory": "home", "sandboxes": "home", "workspace": "workspace"}
    return {part: paths[key] for part, key in keys.items() if key in paths}


def path_of(part: str, folder: str) -> Path:
    """Returns the path of a part, given its folder from `folders_of`.

    `sandboxes` is in the home. It is a part of its own, since a disk cap puts it on another disk.
    """
    return Path(folder, part) if part == "sandboxes" else Path(folder)


@contextlib.contextmanager
def opened_part(part: str, folder: str) -> Iterator[int]:
    with contextlib.suppress(ValueError, OSError):  # a deep tree takes a descriptor for each level
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    descriptor = os.open(path_of(part, os.path.realpath(folder)), FOLDER_FLAGS)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _extents(file: int, status: os.stat_result) -> list[tuple[int, int]]:
    size, end, found = status.st_size, 0, []
    if size <= 4096 or status.st_blocks * 512 >= size:
        return [(0, size)]
    try:
        while end < size and (start := os.lseek(file, end, os.SEEK_DATA)) < size:
            end = min(os.lseek(file, start, os.SEEK_HOLE), size)
            found.append((start, end - start))
    except OSError as error:
        if error.errno != errno.ENXIO:  # only a hole is left
            raise
    return found


def _has_changed(file: int, status: os.stat_result) -> bool:
    now = os.fstat(file)
    return (now.st_size, now.st_mtime_ns) != (status.st_size, status.st_mtime_ns)


class Packer:
    """Writes one part. A subclass can leave out other paths, or write only some entries."""

    keeps_hard_links = True

    def __init__(
        self, write: Callable[[bytes], object], part: str, owners: tuple[Ids, Ids], scratch: str
    ) -> None:
        self.write, self.part, self.scratch = write, part, scratch
        self.users, self.groups = owners
        self.entries = 0
        self.left_out: dict[str, str] = {}
        self.warnings: dict[str, str] = {}
        self.avoided: dict[str, str] = {}
        """More paths to leave out, with the reason. One that has none is saved in another way."""
        self.first_names: dict[tuple[int, int], str] = {}

    def _note(self, notes: dict[str, str], path: str, text: str) -> None:
        notes[path if len(notes) < _MOST_NOTES else "..."] = text

    def begin(self, path: str, status: os.stat_result, kind: bytes, link: str = "") -> tarfile.TarInfo:
        info = tarfile.TarInfo(f"{self.part}/{path}")
        info.type, info.linkname = kind, link
        info.mode, info.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
        info.uid, info.uname = self.users.saved(status.st_uid)
        info.gid, info.gname = self.groups.saved(status.st_gid)
        self.entries += 1
        return info

    def _content(self, path: str, file: int, status: os.stat_result) -> None:
        """Writes a regular file's header and data. If `file` is a copy, `status` is the original's."""
        info = self.begin(path, status, tarfile.REGTYPE)
        for attempts_left in reversed(range(_ATTEMPTS)):
            extents = _extents(file, before := os.fstat(file))
            if before.st_size > 8 * CHUNK or extents != [(0, before.st_size)]:
                break
            data = os.pread(file, before.st_size, 0)
            if not (is_restless := _has_changed(file, before)) or not attempts_left:
                info.size = len(data)
                self.write(header(info) + data + padding(len(data)))
                return self._note(self.warnings, path, _CHANGED) if is_restless else None
        info.size = before.st_size
        if extents != [(0, info.size)]:
            mark_holes(info, extents)
        self.write(header(info))
        for start, length in extents:
            for at in range(start, start + length, CHUNK):
                count = min(CHUNK, start + length - at)
                self.write(os.pread(file, count, at).ljust(count, b"\0"))
        self.write(padding(info.size))
        return self._note(self.warnings, path, _CHANGED) if _has_changed(file, before) else None

    def _file(self, folder: int, name: str, path: str, file: int) -> None:
        status, is_memory = os.fstat(file), self.part == "memory"
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.ELOOP, "it was replaced")
        if status.st_nlink > 1 and self.keeps_hard_links:
            first = self.first_names.setdefault((status.st_dev, status.st_ino), path)
            if first != path:
                self.write(header(self.begin(path, status, tarfile.LNKTYPE, f"{self.part}/{first}")))
                return
        start = os.pread(file, len(SQLITE_MAGIC), 0)
        if start != SQLITE_MAGIC and not (start and is_memory and path == "state.db"):
            self._content(path, file, status)
            return
        with database_copy(folder, name, status, self.scratch, check=is_memory) as (copy, trouble):
            if trouble:
                self._note(self.warnings, path, f"{MAY_NOT_OPEN}: {trouble}")
            if copy:
                self.avoided.update(dict.fromkeys((path + ending for ending in SIDECARS), ""))
            self._content(path, copy.fileno() if copy else file, status)

    def leaves_out(self, steps: list[str]) -> str | None:
        """Returns why a path is left out, or None. With "", it is left out without a note."""
        return why_left_out(self.part, steps) or None

    def _entry(self, folder: int, steps: list[str]) -> int | None:
        """Writes one entry, unless it is left out. For a folder, returns an open descriptor of it."""
        path = "/".join(steps)
        if (reason := self.avoided.get(path, self.leaves_out(steps))) is not None:
            if reason:
                self._note(self.left_out, path, reason)
            return None
        return self.add(folder, steps, os.lstat(steps[-1], dir_fd=folder))

    def add(self, folder: int, steps: list[str], status: os.stat_result) -> int | None:
        name, path = steps[-1], "/".join(steps)
        if stat.S_ISDIR(status.st_mode):
            inner = os.open(name, FOLDER_FLAGS, dir_fd=folder)
            self.write(header(self.begin(path, status, tarfile.DIRTYPE)))
            return inner
        if stat.S_ISLNK(status.st_mode):
            self.write(header(self.begin(path, status, tarfile.SYMTYPE, os.readlink(name, dir_fd=folder))))
        elif stat.S_ISREG(status.st_mode):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                self._file(folder, name, path, file)
            finally:
                os.close(file)
        else:
            self._note(self.left_out, path, "a socket, pipe or device")
        return None

    def finish(self) -> None:
        """Writes what is left of the part, once it has been walked."""

    def walk(self, top: int, place: Path) -> None:
        # Sorted, so that a database comes before its sidecars, and restic finds what it already has.
        waiting: list[tuple[int, list[str], list[str]]] = [(os.dup(top), [], sorted(os.listdir(top))[::-1])]
        while waiting:
            folder, above, names = waiting[-1]
            if not names:
                os.close(waiting.pop()[0])
                continue
            steps = [*above, names.pop()]
            try:
                if (inner := self._entry(folder, steps)) is not None:
                    waiting.append((inner, steps, sorted(os.listdir(inner))[::-1]))
            except FileNotFoundError as error:
                if error.filename != steps[-1]:
                    raise
            except OSError as error:
                if error.errno in (errno.ELOOP, errno.ENOTDIR):
                    self._note(
                        self.warnings, "/".join(steps), "was replaced while it was read, and is NOT saved"
                    )
                elif error.errno and error.errno != errno.EPIPE:
                    raise OSError(
                        f"{str(place.joinpath(*steps))!a} cannot be saved: {error.strerror}"
                    ) from None
                else:
                    raise


def _last_restore(policy: str) -> int:
    if os.path.exists(f"{policy}/{HALF_RESTORED}"):
        raise OSError("a restore is under way, or was cut short. `up` takes back one that was cut short.")
    return os.stat(f"{policy}/{RESTORED}").st_mtime_ns if os.path.exists(f"{policy}/{RESTORED}") else 0


def pack(
    write: Callable[[bytes], object],
    policy: str,
    folders: dict[str, str],
    account: str | None,
    scratch: str,
    ids: IdKind,
    make_packer: Callable[..., Packer] = Packer,
) -> dict[str, Any]:
    """Writes each part from its folder, and returns their notes. Databases are copied by way of `scratch`."""
    before, notes = _last_restore(policy), {}
    for part, folder in folders.items():
        packer, place = make_packer(write, part, ids_of(account, ids), scratch), path_of(part, folder)
        if part == "sandboxes" and place.is_symlink():
            packer.left_out["."] = "a link"
        elif part != "sandboxes" or place.is_dir():
            with opened_part(part, folder) as top:
                packer.avoided = dict.fromkeys(mounts_in(place), "a mount")
                if part == "memory":
                    packer.avoided.update(dict.fromkeys(roots_folders(top, account), "written by the stack"))
                    packer.avoided["sandboxes"] = ""
                packer.walk(top, place)
        packer.finish()
        if _last_restore(policy) != before:
            raise OSError("a restore changed the files while they were read.")
        notes[part] = {"entries": packer.entries, "left_out": packer.left_out, "warnings": packer.warnings}
        write(json_member(f"{part}.json", notes[part]))
    return notes
