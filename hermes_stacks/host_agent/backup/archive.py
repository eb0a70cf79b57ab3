"""The format of a backup, which docs/backups.md describes, and its one reader."""

from __future__ import annotations

import gzip
import json
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from hermes_stacks.host_agent.backup.tar_stream import Member, members_of
from hermes_stacks.migrations.host.backup import upgraded

FORMAT = 2
MANIFEST = "manifest.json"
PARTS = ("memory", "sandboxes", "workspace")
ACCOUNT = "account"  # the owner's name for what is the account's own. Any other owner is a number alone.
END = bytes(2 * tarfile.BLOCKSIZE)
READ_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
DAMAGED = "is damaged, or is no backup of a stack"


class Damaged(OSError):
    pass


def header(info: tarfile.TarInfo) -> bytes:
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def json_member(name: str, value: Any) -> bytes:
    info, text = tarfile.TarInfo(name), json.dumps(value, indent=2).encode()
    info.size, info.mode, info.mtime = len(text), 0o600, int(time.time())
    return header(info) + text + padding(len(text))


def beginning(stack: str, parts: Iterable[str]) -> bytes:
    made_at = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    return json_member(MANIFEST, {"format": FORMAT, "stack": stack, "made_at": made_at, "parts": list(parts)})


def mark_holes(info: tarfile.TarInfo, extents: list[tuple[int, int]]) -> None:
    """Marks the member as sparse, with data only in the extents, in GNU tar's sparse format 0.1."""
    listed = [*extents, (info.size, 0)]
    info.pax_headers = {
        "GNU.sparse.size": str(info.size),
        "GNU.sparse.numblocks": str(len(listed)),
        "GNU.sparse.map": ",".join(f"{start},{length}" for start, length in listed),
    }
    info.size = sum(length for _, length in extents)


class Entry(NamedTuple):
    part: str
    steps: list[str]
    """Its path in the part. Every folder on the way has come before it, and has not been left since."""
    info: tarfile.TarInfo
    size: int
    extents: list[tuple[int, int]]
    """The start and length of each stretch that is no hole."""
    content: IO[bytes] | None


def steps_of(name: str) -> list[str]:
    """Splits a member's name into the components below its part, and raises ValueError for an unsafe one."""
    steps = name.split("/")[1:]
    if {"", ".", ".."}.intersection(steps) or "\0" in name:
        raise ValueError(name)
    return steps


class Reader:
    """Gives each entry of a backup, and raises at the end unless all of it was there."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self._open: list[str] = []
        self.manifest: dict[str, Any] = {}
        self.notes: dict[str, dict[str, Any]] = {}
        """For each part, the reason for each path that was `left_out`, and its `warnings` by path."""

    def _entry(self, part: str, member: Member) -> Iterator[Entry]:
        info = member.info
        if not (steps := steps_of(info.name)):
            return
        if part not in PARTS or part in self.notes or steps[:-1] != self._open[: len(steps) - 1]:
            raise ValueError(info.name)
        self._open = steps if info.isdir() else steps[:-1]
        size = int(info.pax_headers.get("GNU.sparse.size", info.size))
        extents: Any = info.sparse or [(0, size)]
        info.sparse, info.size = None, sum(length for _, length in extents)  # so that no hole is read
        yield Entry(part, steps, info, size, extents, member.open() if info.isreg() else None)

    def _read(self) -> Iterator[Entry]:
        count = 0
        for member in upgraded(members_of(self._chunks)):
            name = member.info.name
            part, _, ending = name.partition(".")
            if name == MANIFEST and not self.manifest:
                self.manifest = json.load(member.open())
                if (number := self.manifest["format"]) != FORMAT:
                    raise Damaged(f"has format {int(number)}. Upgrade hermes-stacks to read it")
            elif part in PARTS and ending == "json" and part not in self.notes:
                self.notes[part] = json.load(member.open())
                if self.notes[part]["entries"] != count:
                    raise ValueError(part)
                count, self._open = 0, []
            else:
                count += 1
                yield from self._entry(name.partition("/")[0], member)
        if count or set(self.notes) != set(self.manifest["parts"]):
            raise ValueError

    def __iter__(self) -> Iterator[Entry]:
        try:
            yield from self._read()
        except (*READ_ERRORS, KeyError, ValueError, TypeError, AttributeError):
            raise Damaged(DAMAGED) from None

    def checked(self) -> Reader:
        for _ in self:
            pass
        return self
