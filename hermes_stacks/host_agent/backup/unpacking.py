"""Writes one part of a backup into a new folder. It works by descriptor, and follows no link."""

from __future__ import annotations

import contextlib
import os
import tarfile
from collections.abc import Iterator, Sequence

from hermes_stacks.host_agent.backup.archive import Entry, steps_of
from hermes_stacks.host_agent.backup.backup_names import IdKind
from hermes_stacks.host_agent.backup.owners import ids_of
from hermes_stacks.host_agent.backup.packing import FOLDER_FLAGS
from hermes_stacks.host_agent.backup.tar_stream import CHUNK


@contextlib.contextmanager
def folder_at(top: int, steps: Sequence[str], *, make: bool = False) -> Iterator[int]:
    """Opens a folder below `top`, following no link, and yields its descriptor.

    With `make`, missing folders are made, each with the owner of the one above it.
    """
    folder = os.dup(top)
    try:
        for step in steps:
            is_new, above = False, os.fstat(folder)
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, 0o700, dir_fd=folder)
                    is_new = True
            inner = os.open(step, FOLDER_FLAGS, dir_fd=folder)
            os.close(folder)
            folder = inner
            if is_new and os.geteuid() == 0:
                os.fchown(folder, above.st_uid, above.st_gid)
        yield folder
    finally:
        os.close(folder)


class Unpacker:
    def __init__(self, top: int, account: str | None, ids: IdKind) -> None:
        self._top = top
        self._users, self._groups = ids_of(account, ids)
        self._open: list[tuple[int, Entry]] = []
        self.lost_owners = 0

    def _owner(self, entry: Entry) -> tuple[int, int]:
        info, own = entry.info, (self._users.own, self._groups.own)
        if entry.part == "memory":  # Hermes must be able to write all of it
            return own
        user = self._users.restored(info.uid, info.uname)
        group = self._groups.restored(info.gid, info.gname)
        if user is None or (os.geteuid() and user != own[0]):
            self.lost_owners += 1
            return own
        return user, own[1] if group is None else group

    def _finish(self, descriptor: int, entry: Entry) -> None:
        try:
            owner = self._owner(entry)
            if os.geteuid() == 0:
                os.fchown(descriptor, *owner)
            os.fchmod(descriptor, entry.info.mode & 0o7777)
            os.utime(descriptor, (entry.info.mtime, entry.info.mtime))
        finally:
            os.close(descriptor)

    def leave(self, depth: int = 0) -> None:
        """Closes the open folders below `depth`, and gives each its owner, mode and time.

        Until all is in it, a folder is closed to the account and writable for us.
        """
        while len(self._open) > depth:
            self._finish(*self._open.pop())

    def _file(self, folder: int, entry: Entry) -> None:
        assert entry.content
        file = os.open(entry.steps[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(file, "wb", closefd=False) as out:
            for start, length in entry.extents:
                out.seek(start)
                for at in range(0, length, CHUNK):
                    out.write(entry.content.read(min(CHUNK, length - at)))
            out.truncate(entry.size)
        self._finish(file, entry)

    def folder_of(self, entry: Entry) -> int:
        self.leave(len(entry.steps) - 1)
        return self._open[-1][0] if self._open else self._top

    def enter(self, folder: int, entry: Entry) -> int:
        """Opens the entry's own folder for the entries that follow, and returns its descriptor."""
        self._open.append((os.open(entry.steps[-1], FOLDER_FLAGS, dir_fd=folder), entry))
        return self._open[-1][0]

    def add(self, entry: Entry) -> None:
        folder, name, info = self.folder_of(entry), entry.steps[-1], entry.info
        if info.isdir():
            os.mkdir(name, 0o700, dir_fd=folder)
            self.enter(folder, entry)
        elif info.isreg():
            self._file(folder, entry)
        elif info.issym():
            os.symlink(info.linkname, name, dir_fd=folder)
            owner = self._owner(entry)
            if os.geteuid() == 0:
                os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)
            os.utime(name, (info.mtime, info.mtime), dir_fd=folder, follow_symlinks=False)
        elif info.type == tarfile.LNKTYPE:
            *above, first = steps_of(info.linkname)
            with folder_at(self._top, above) as source:
                os.link(first, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
