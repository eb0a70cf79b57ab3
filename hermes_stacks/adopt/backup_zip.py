"""The zip that `hermes backup` writes. It is never unpacked on this machine, since it has the secrets."""

import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NoReturn

from hermes_stacks.errors import UsageError, printable
from hermes_stacks.host_agent.adopt import first_copy
from hermes_stacks.host_agent.adopt.existing import LARGEST, LISTED, READ
from hermes_stacks.host_agent.adopt.first_copy import Item
from hermes_stacks.host_agent.protocol import Refused

MOST_FILES, MOST_BYTES, DEEPEST = 200_000, 16 * 2**30, 64
# Text and databases shrink to about a tenth. A small zip may shrink as it likes.
_MOST_SHRINKING, _SMALL = 200, 256 * 2**20
_Steps = tuple[str, ...]


def _matches(steps: _Steps, patterns: tuple[str, ...]) -> bool:
    return any(PurePosixPath("/", *steps).match(f"/{pattern}") for pattern in patterns)


class BackupZip:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as archive:
            members = [info for info in archive.infolist() if not info.is_dir()]
        size = sum(info.file_size for info in members)
        if len(members) > MOST_FILES or size > MOST_BYTES:
            self._refuse(f"has more than {MOST_FILES} files or {MOST_BYTES // 2**30} GiB")
        if size > max(_SMALL, _MOST_SHRINKING * path.stat().st_size):
            self._refuse(f"would grow to {size // 2**20} MiB, which no backup of its size does")
        files = {self._steps(info): info for info in members}
        if len({steps[0] for steps in files}) == 1 and all(steps[1:] for steps in files):
            files = {steps[1:]: info for steps, info in files.items()}  # someone zipped the folder itself
        self._files = files
        self._folders = {steps[:length] for steps in files for length in range(1, len(steps))}
        if len(files) != len(members) or self._folders & files.keys():
            self._refuse("has one name twice")
        if not {("config.yaml",), (".env",)} & files.keys():
            self._refuse("is no backup of Hermes: it has neither config.yaml nor .env")

    def _refuse(self, reason: str) -> NoReturn:
        raise UsageError(printable(f"{self.path} {reason}.")) from None

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
            self._refuse("is damaged, or is no zip")
        except OSError as error:
            self._refuse(f"cannot be read: {error.strerror or 'it is damaged'}")

    def _steps(self, info: zipfile.ZipInfo) -> _Steps:
        steps, shown = tuple(info.filename.split("/")), repr(info.filename[:80])
        is_long = len(steps) > DEEPEST or any(len(step.encode()) > 255 for step in steps)
        if {"", ".", ".."} & {*steps} or "\0" in info.orig_filename or is_long:
            self._refuse(f"has the path {shown}, which cannot be in a Hermes home")
        if stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG):
            self._refuse(f"has the link or device {shown}, and `hermes backup` saves none")
        if info.flag_bits & 1:
            self._refuse("has a password, and `hermes backup` sets none")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack unbounded
            self._refuse("is packed in a way that `hermes backup` does not use")
        return steps

    @property
    def names(self) -> list[str]:
        return sorted("/".join(steps) for steps in {*self._files, *self._folders} if _matches(steps, LISTED))

    def settings_files(self) -> dict[str, bytes]:
        """Tests the whole zip for damage, and then returns its settings files by name."""
        found = {}
        with self._opened() as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
            for steps in (steps for steps in self._files if _matches(steps, READ)):
                with archive.open(self._files[steps]) as file:
                    found["/".join(steps)] = file.read(LARGEST + 1)
        return found

    def _items(self, archive: zipfile.ZipFile) -> Iterator[Item]:
        for steps in sorted({*self._files, *self._folders}):
            if any(first_copy.why_not_copied([*steps[: index + 1]]) for index in range(len(steps))):
                continue
            if not (info := self._files.get(steps)):
                yield Item([*steps], tarfile.DIRTYPE, 0o700, time.time())
                continue
            mode, changed = info.external_attr >> 16, time.mktime((*info.date_time, 0, 0, -1))
            yield Item([*steps], tarfile.REGTYPE, mode, changed, info.file_size, partial(archive.open, info))

    def as_backup(self) -> Iterator[bytes]:
        with self._opened() as archive:
            try:
                yield from first_copy.as_backup(self._items(archive), {})
            except Refused:
                raise zipfile.BadZipFile from None
