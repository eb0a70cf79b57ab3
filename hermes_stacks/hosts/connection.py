"""Runs commands on a host, this machine included."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from signal import SIGHUP, SIGTERM, signal
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, Protocol, cast

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.environment import child_environment
from hermes_stacks.hosts.shared_ssh import NO_ROOM, ssh_options
from hermes_stacks.spec.host import Host

Writer = Callable[[bytes], None]
_SSH_FAILED = 255
_MARK = "hermes-stacks-mark"
# The first marks end what the login printed. The last tells a command's own 255 from that of ssh.
_MARKED = (
    f'echo {_MARK}; echo {_MARK} >&2; "$@"; s=$?; [ $s != {_SSH_FAILED} ] || printf {_MARK} >&2; exit $s'
)


class Process(Protocol):
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def wait(self) -> int: ...

    def terminate(self) -> None: ...


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str


def lost_connection(host: Host) -> StackError:
    return StackError(f"The connection to {host} was lost. Run the command again when it is back.")


def _start(command: Sequence[str], process_group: int | None = None) -> Process:
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=child_environment(), process_group=process_group
    )
    return cast(Process, process)


def _ssh(host: Host, options: Sequence[str], command: Sequence[str]) -> list[str]:
    # With SSH_CLIENT, each bash that Hermes starts would read .bashrc again, and print what that prints.
    return ["ssh", *options, "--", host.address, f"exec env -u SSH_CLIENT {shlex.join(command)}"]


def _skip_to_mark(stream: IO[bytes]) -> bytes | None:
    """Reads past the mark and returns None. If no mark comes, returns all that it read."""
    skipped = b""
    for line in stream:
        if line.endswith(f"{_MARK}\n".encode()):
            return None
        skipped += line
    return skipped


def spawn(host: Host, command: Sequence[str]) -> Process:
    """Starts a command on the host.

    The process's output is the command's alone, whatever the login prints.
    """
    if host.is_local:
        return _start(["env", *command])  # `env` reports a missing program as a shell does
    for options in ssh_options(host):
        # In a group of its own, so that one Ctrl-C lets a step finish. It ends when its pipes close.
        process = _start(_ssh(host, options, ["sh", "-c", _MARKED, "sh", *command]), process_group=0)
        instead = _skip_to_mark(process.stdout)
        if instead is None and _skip_to_mark(process.stderr) is None:
            return process
        if NO_ROOM not in (result := finish(process)).stderr:
            break
    if result.status == _SSH_FAILED:
        raise lost_connection(host)
    said = f"{(instead or b'').decode(errors='replace')} {result.stderr}".strip()[-400:]
    raise StackError(f"The login to {host} runs no commands. Check `user`. It said: {said or 'nothing'}")


def finish(process: Process, stdin: bytes = b"", *, hold_stdin: bool = False) -> Finished:
    """Sends a process its input, waits for it to end, and returns its status and output.

    With `hold_stdin` the input stays open, so that its end tells the command that we are gone.
    """
    with ThreadPoolExecutor(2) as readers:
        outputs = [readers.submit(stream.read) for stream in (process.stdout, process.stderr)]
        with suppress(OSError), closing(process.stdin):  # a command that ended early explains itself
            process.stdin.write(stdin)
            if hold_stdin:
                process.stdin.flush()
                wait(outputs)
        stdout, stderr = (output.result().decode(errors="replace") for output in outputs)
    return Finished(process.wait(), stdout, stderr)


def completed(host: Host, result: Finished) -> Finished:
    """Returns the command's result, or raises if the connection ended before the command did."""
    if host.is_local or 0 <= result.status < _SSH_FAILED:
        return result
    if _MARK not in result.stderr:
        raise lost_connection(host)
    return Finished(result.status, result.stdout, result.stderr.replace(_MARK, ""))


def run(host: Host, command: Sequence[str], stdin: bytes = b"") -> Finished:
    return completed(host, finish(spawn(host, command), stdin))


def _pass_on(stream: IO[bytes], write: Writer) -> bytes:
    """Copies a stream to `write`, without the closing mark.

    Returns its last bytes, where that mark would be.
    """
    end = b""
    for chunk in iter(cast(BufferedReader, stream).read1, b""):
        end = (end + chunk)[-len(_MARK) :]
        write(chunk.removesuffix(_MARK.encode()))
    return end


@contextmanager
def _ending_with_us(process: Process | subprocess.Popen[bytes]) -> Iterator[None]:
    """Ends the process if we are told to end. A quiet command would not notice that its reader has gone."""
    earlier = {
        number: signal(number, lambda number, _: sys.exit(128 + number)) for number in (SIGTERM, SIGHUP)
    }
    try:
        yield
    except BaseException:
        with suppress(PermissionError):  # sudo's is root's, and ends when its pipes close
            process.terminate()
        raise
    finally:
        for number, handler in earlier.items():
            signal(number, handler)


def relay(host: Host, command: Sequence[str], stdout: Writer, stderr: Writer) -> int:
    """Runs a command on our standard input, without a terminal, and returns its exit code."""
    process = spawn(host, command)

    def feed() -> None:
        with suppress(OSError), closing(process.stdin):
            while chunk := os.read(0, 2**16):
                process.stdin.write(chunk)
                process.stdin.flush()

    ends: list[bytes] = []
    errors = Thread(target=lambda: ends.append(_pass_on(process.stderr, stderr)), daemon=True)
    for thread in (errors, Thread(target=feed, daemon=True)):
        thread.start()
    with _ending_with_us(process):
        _pass_on(process.stdout, stdout)
    errors.join()
    status = completed(host, Finished(process.wait(), "", b"".join(ends).decode(errors="replace"))).status
    return status if status >= 0 else 128 - status


def attach(host: Host, command: Sequence[str], sift: Writer | None = None) -> int:
    """Runs a command on our terminal, and returns its exit code.

    Given `sift`, its output goes through that, and it is told that the terminal can only print.
    """
    environment = child_environment(terminal=True) | ({"TERM": "dumb"} if sift else {})

    def run_attached(line: list[str], errors: IO[bytes] | None) -> int:
        output = subprocess.PIPE if sift else None
        with (
            subprocess.Popen(line, stdout=output, stderr=errors, env=environment) as process,
            _ending_with_us(process),
        ):
            if sift and process.stdout:
                _pass_on(process.stdout, sift)
            return process.wait()

    if host.is_local:
        status = run_attached(["env", *command], None)
        return status if status >= 0 else 128 - status
    for options in ssh_options(host):
        with TemporaryFile() as errors:  # only those of ssh itself
            status = run_attached(_ssh(host, [*options, "-tt", "-e", "none"], command), errors)
            errors.seek(0)
            if NO_ROOM.encode() not in (said := errors.read()):
                break
    if b"PTY allocation request failed" in said:
        raise StackError(f"{host} gives the login no terminal. Allow it there with PermitTTY.")
    if status == _SSH_FAILED:
        raise lost_connection(host)
    return status
