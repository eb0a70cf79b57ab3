"""Fabric's `Connection`, with its commands and its SFTP on the shared OpenSSH connection.

Paramiko's own login knows too little of ssh_config, and would be one more connection for each process.
"""

import io
import socket
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NoReturn, cast

import fabric
import paramiko

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.environment import child_environment
from hermes_stacks.hosts.shared_ssh import ssh_options
from hermes_stacks.spec.host import Host


class _Session:
    """Stands in for the Paramiko channel on which Fabric runs one command."""

    def __init__(self, host: Host) -> None:
        self._host, self._streams = host, ExitStack()

    def exec_command(self, command: str) -> None:
        self._process = cast(subprocess.Popen[bytes], connection.spawn(self._host, ["sh", "-c", command]))
        self._stdin, self._stdout, self._stderr = (
            cast(Any, self._streams.enter_context(cast(io.BufferedIOBase, stream)))
            for stream in (self._process.stdin, self._process.stdout, self._process.stderr)
        )

    def get_pty(self, **_: object) -> NoReturn:
        raise StackError("This connection gives no terminal. Leave `pty` off, or use `hermes-stacks shell`.")

    def sendall(self, data: bytes) -> None:
        with suppress(BrokenPipeError):
            self._stdin.raw.write(data)

    def shutdown_write(self) -> None:
        self._stdin.close()

    def recv(self, size: int) -> bytes:
        return bytes(self._stdout.read1(size))

    def recv_stderr(self, size: int) -> bytes:
        return bytes(self._stderr.read1(size))

    def exit_status_ready(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.1)
        return self._process.returncode is not None

    def recv_exit_status(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        with suppress(PermissionError):  # sudo's is root's, and ends when its pipes close
            self._process.terminate()
        self._streams.close()


class _SftpLine(socket.socket):
    def get_name(self) -> str:
        """Names it in Paramiko's log."""
        return "sftp"


class SharedConnection(fabric.Connection):  # type: ignore[misc]
    # Fabric takes an attribute that it does not know for a setting.
    _place: Host | None = None
    _sftp_process: subprocess.Popen[bytes] | None = None

    def __init__(self, host: Host) -> None:
        config = fabric.Config(
            ssh_config=paramiko.SSHConfig(), overrides={"run": {"in_stream": False}}, lazy=True
        )
        super().__init__("stack-host", config=config)
        self._place = host

    def open(self) -> None:
        """Does nothing: OpenSSH logs in when the first session needs it."""

    def create_session(self) -> _Session:
        assert self._place
        return _Session(self._place)

    def sftp(self) -> paramiko.SFTPClient:
        assert self._place
        if self._place.is_local:
            raise StackError("This stack's host is this machine, so copy its files without SFTP.")
        if self._sftp is None:  # type: ignore[has-type]
            ours, theirs = socket.socketpair()
            command = ["ssh", *next(ssh_options(self._place)), "-s", "--", self._place.address, "sftp"]
            with theirs:
                self._sftp_process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=theirs.fileno(), env=child_environment()
                )
            self._sftp = paramiko.SFTPClient(cast(paramiko.Channel, _SftpLine(fileno=ours.detach())))
        return self._sftp

    def close(self) -> None:
        super().close()
        if self._sftp_process:
            self._sftp_process.wait()


_connection_to = cache(SharedConnection)


def result_of(host: Host, command: str) -> connection.Finished:
    """Runs a command for testinfra, without input."""
    # Fabric decodes each piece as it arrives, which would break a character that spans two.
    done = _connection_to(host).run(f"exec {command} </dev/null", hide=True, warn=True, encoding="latin-1")
    stdout, stderr = (text.encode("latin-1").decode(errors="replace") for text in (done.stdout, done.stderr))
    return connection.completed(host, connection.Finished(done.exited, stdout, stderr))
