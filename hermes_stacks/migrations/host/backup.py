"""Converts backup format 1, of release 0.1.0: a gzipped tar for each part, and then the manifest."""

from __future__ import annotations

import io
import json
import tarfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from hermes_stacks.host_agent.backup.tar_stream import Member, chunks_of, members_of

_ENDING = ".tar.gz"


def _json_member(name: str, value: Any) -> Member:
    return Member(tarfile.TarInfo(name), partial(io.BytesIO, json.dumps(value).encode()))


def _from_1(members: Iterator[Member]) -> Iterator[Member]:
    for outer in members:
        if not outer.info.name.endswith(_ENDING):
            manifest = json.load(outer.open())
            if manifest["format"] != 1:
                raise ValueError(manifest["format"])
            yield _json_member(outer.info.name, manifest | {"format": 2, "parts": list(manifest["sha256"])})
            continue
        part, count = outer.info.name.removesuffix(_ENDING), 0
        for member in members_of(chunks_of(outer.open())):
            if path := member.info.name.partition("/")[2]:  # the first is `.` itself
                member.info.name, count = f"{part}/{path}", count + 1
                member.info.uname = member.info.gname = "account"
                yield member
        yield _json_member(f"{part}.json", {"entries": count, "left_out": {}, "warnings": {}})


def upgraded(members: Iterator[Member]) -> Iterator[Member]:
    """Yields a backup's members as today's format has them."""
    if first := next(members, None):
        whole = chain([first], members)
        yield from _from_1(whole) if first.info.name.endswith(_ENDING) else whole
