"""Keeps a host's Python running between calls. Starting one takes longer than most calls do."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from hermes_stacks.hosts import connection
from hermes_stacks.hosts.connection import Finished, Process
from hermes_stacks.spec.host import Host

_idle: dict[tuple[Host, tuple[str, ...]], list[Process]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not share one


def _takes(process: Process, request: bytes) -> bool:
    with suppress(OSError):
        process.stdin.write(request)
        process.stdin.flush()
        return b"taken\n" in iter(process.stdout.readline, b"")
    return False


def ask(host: Host, python: Sequence[str], start: Callable[[], Process], request: bytes) -> Finished:
    """Sends a request to an idle server that the command `python` started, or to a new one."""
    idle = _idle[host, tuple(python)]
    while True:
        try:
            process, is_new = idle.pop(), False
        except IndexError:
            process, is_new = start(), True
        if _takes(process, request):
            break
        ended = connection.finish(process)
        if is_new:
            return connection.completed(host, ended)
    said = ""
    for line in (line.decode(errors="replace") for line in process.stdout):
        if line.startswith("ended ") and line.endswith("\n"):
            idle.append(process)
            return Finished(int(line.split()[1]), said, said)
        said += line
    status = connection.completed(host, connection.finish(process)).status
    return Finished(status or 1, said, said)
