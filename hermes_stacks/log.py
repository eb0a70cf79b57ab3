"""The log of what is done on hosts. It is a file, since the providers and the proof are other processes."""

import os
import re
from datetime import UTC, datetime

from hermes_stacks.errors import printable

VARIABLE = "HERMES_STACKS_LOG"
_FRAME = re.compile(r'(?m)^  File "(?:/dev/fd/\d+/)?([^"]*)", (line \d+, in \S+)$')


def note(host: object, message: str) -> None:
    """Appends a line to the log, if there is one. Pass names alone: an argument can be a secret."""
    if path := os.environ.get(VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            file.write(printable(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3] + f" {host}: {message}") + "\n")


def note_traceback(host: object, stderr: str) -> None:
    """Logs where a host's Python failed, without the messages, which could quote a secret."""
    for path, place in _FRAME.findall(stderr):
        note(host, f"  at {path}, {place}")
