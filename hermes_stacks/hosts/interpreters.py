"""Keeps a host's Python running between calls. Starting one takes longer than most calls do."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from hermes_stacks.hosts import connection
from hermes_stacks.hosts.connection import Finished, Process
from hermes_stacks.spec.host import Host

_idle: dict[tuple[Host, tuple[str, ...]], list[Process]] = defaultdict(list)


def _takes(process: Process, request: bytes) -> bool:
    with suppress(OSError):
        process.stdin.write(request)
        process.stdin.flush()
        return b"taken\n" in iter(process.stdout.readline, b"")
    return False


def ask(host: Host, command: Sequence[str], request: bytes) -> Finished:
    """`command` starts the other end, which is `_serve` in onhost/__main__.py."""
    idle = _idle[host, tuple(command)]
    while True:
        try:
            process, is_new = idle.pop(), False
        except IndexError:
            process, is_new = connection.spawn(host, command), True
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
