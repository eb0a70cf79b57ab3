"""Fabric, with its sessions on the shared connection. It runs the shell commands of checks and users' tests.

Paramiko's own login knows too little of ssh_config, and would be one more connection for each process.
"""

import io
from contextlib import ExitStack
from functools import cache
from typing import cast

import fabric
import paramiko

from hermes_stacks.hosts import connection
from hermes_stacks.spec.host import Host


class _Session:
    """What Fabric's runner asks of a channel."""

    def __init__(self, host: Host) -> None:
        self._host, self._streams = host, ExitStack()

    def exec_command(self, command: str) -> None:
        self._process = connection.spawn(self._host, ["sh", "-c", f"exec {command}"])
        self._process.stdin.close()
        self._stdout, self._stderr = (
            cast(io.BufferedReader, self._streams.enter_context(stream))
            for stream in (self._process.stdout, self._process.stderr)
        )

    def recv(self, size: int) -> bytes:
        return self._stdout.read1(size)

    def recv_stderr(self, size: int) -> bytes:
        return self._stderr.read1(size)

    def exit_status_ready(self) -> bool:
        self._process.wait()  # quicker than Fabric's polling
        return True

    def recv_exit_status(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        self._streams.close()


class _SharedConnection(fabric.Connection):  # type: ignore[misc]
    _place: Host | None = None  # Fabric takes an attribute that it does not know for a setting

    def __init__(self, host: Host) -> None:
        super().__init__("stack-host", config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True))
        self._place = host

    def open(self) -> None:
        """OpenSSH logs in when the first session needs it."""

    def create_session(self) -> _Session:
        assert self._place
        return _Session(self._place)

    def result_of(self, command: str) -> connection.Finished:
        assert self._place
        # Fabric decodes each piece as it arrives, which would break a character that spans two.
        done = self.run(command, hide=True, warn=True, in_stream=False, encoding="latin-1")
        stdout, stderr = (
            text.encode("latin-1").decode(errors="replace") for text in (done.stdout, done.stderr)
        )
        return connection.completed(self._place, connection.Finished(done.exited, stdout, stderr))


connection_to = cache(_SharedConnection)
