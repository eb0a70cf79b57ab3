"""Fabric's `Connection`, with its commands and its SFTP on the shared OpenSSH connection.

Paramiko's own login knows too little of ssh_config, and would be one more connection for each process.
"""

import io
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NoReturn, cast

import fabric
import paramiko

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.spec.host import Host

# Run as a command, since sshd's subsystem hangs on a login that prints anything.
_SFTP_SERVER = "PATH=/usr/lib/openssh:/usr/libexec/openssh:/usr/libexec:/usr/lib/ssh exec sftp-server"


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
        self._process.terminate()
        self._streams.close()
        self._process.wait()


class _SftpSession(_Session):
    """Adds what Paramiko's SFTP client asks of a channel."""

    def send(self, data: bytes) -> int:
        return int(self._stdin.raw.write(data))

    def recv_ready(self) -> bool:
        """Always returns True, so that the client collects its acknowledgements before they fill the pipe."""
        return True

    def get_name(self) -> str:
        return "sftp"


class SharedConnection(fabric.Connection):  # type: ignore[misc]
    _place: Host | None = None  # Fabric takes an attribute that it does not know for a setting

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
        if self._sftp is None:  # type: ignore[has-type]
            session = _SftpSession(self._place)
            session.exec_command(_SFTP_SERVER)
            try:
                self._sftp = paramiko.SFTPClient(cast(paramiko.Channel, session))
            except (paramiko.SSHException, BrokenPipeError):
                session.close()
                raise StackError(f"{self._place} has no sftp-server. Install OpenSSH's there.") from None
        return self._sftp


_connection_to = cache(SharedConnection)


def result_of(host: Host, command: str) -> connection.Finished:
    """Runs a command for testinfra, without input."""
    # Fabric decodes each piece as it arrives, which would break a character that spans two.
    done = _connection_to(host).run(f"exec {command} </dev/null", hide=True, warn=True, encoding="latin-1")
    stdout, stderr = (text.encode("latin-1").decode(errors="replace") for text in (done.stdout, done.stderr))
    return connection.completed(host, connection.Finished(done.exited, stdout, stderr))
