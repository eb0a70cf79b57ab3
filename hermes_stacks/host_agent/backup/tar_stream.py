"""Reads a tar archive, gzipped or not, from a stream of chunks and in bounded memory."""

from __future__ import annotations

import gzip
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

CHUNK = 2**20


class Member(NamedTuple):
    info: tarfile.TarInfo
    open: Callable[[], Any]
    """Opens its content, which can be read until the next member is taken."""


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def chunks_of(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def members_of(chunks: Iterable[bytes]) -> Iterator[Member]:
    raw = io.BufferedReader(_Joined(chunks))
    stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all in memory
            yield Member(info, partial(archive.extractfile, info))
    for _ in chunks_of(stream):  # gzip's checksum comes last
        pass
