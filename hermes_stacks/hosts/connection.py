"""One connection to each host per process, this machine included."""

import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Protocol, cast

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.environment import child_environment
from hermes_stacks.spec.host import Host


class Process(Protocol):
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def wait(self) -> int: ...


class _Transport(Protocol):
    @property
    def is_open(self) -> bool: ...

    def spawn(self, command: Sequence[str]) -> Process: ...


class _LocalTransport:
    is_open = True

    def spawn(self, command: Sequence[str]) -> Process:
        pipe = subprocess.PIPE
        # `env` reports a missing program as a shell on a remote host would.
        process = subprocess.Popen(
            ["env", *command], stdin=pipe, stdout=pipe, stderr=pipe, env=child_environment()
        )
        return cast(Process, process)


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


_transports: dict[Host, _Transport] = {}
_connecting: dict[Host, threading.Lock] = {}


def _transport(host: Host) -> _Transport:
    if host.is_local:
        return _LocalTransport()
    from hermes_stacks.hosts.ssh_transport import SshTransport  # Paramiko is slow to import

    with _connecting.setdefault(host, threading.Lock()):
        if host not in _transports or not _transports[host].is_open:
            _transports[host] = SshTransport(host)
        return _transports[host]


def lost_connection(host: Host) -> StackError:
    return StackError(f"The connection to {host} was lost. Run the command again when it is back.")


def spawn(host: Host, command: Sequence[str]) -> Process:
    try:
        return _transport(host).spawn(command)
    except ConnectionError:
        raise lost_connection(host) from None


def finish(process: Process, stdin: bytes = b"") -> Result:
    with ThreadPoolExecutor(2) as readers:
        outputs = [readers.submit(stream.read) for stream in (process.stdout, process.stderr)]
        with suppress(OSError, EOFError):  # a command that ended early explains itself on stderr
            try:
                process.stdin.write(stdin)
            finally:
                process.stdin.close()
        stdout, stderr = (output.result().decode(errors="replace") for output in outputs)
    return Result(process.wait(), stdout, stderr)


def finish_on(host: Host, process: Process, stdin: bytes = b"") -> Result:
    """Raises if the connection ended before the process did."""
    result = finish(process, stdin)
    if result.status == -1 and not host.is_local:
        raise lost_connection(host)
    return result


def run(host: Host, command: Sequence[str], stdin: bytes = b"") -> Result:
    return finish_on(host, spawn(host, command), stdin)
