"""What the operator's side and the host agent agree on: requests, records and the names of units."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Refused(Exception):
    """The host is not as the operation needs it."""


class Request(NamedTuple):
    """A call of one function. It travels as one line of JSON, and so does the answer."""

    module: str
    function: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    machine: str | None = None
    """The id that the host must have."""
    streams: bool = False
    """Whether the function writes to standard output, so that the answer goes to standard error."""
    idle_seconds: float = 0
    """How long the server waits for another request."""

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Request:
        return cls(**json.loads(line))
