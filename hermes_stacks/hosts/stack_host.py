"""A stack's place on one host, and how to act there as the right user."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, ParamSpec, Self, TypeVar, cast

from hermes_stacks import assets, log
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.backup.tar_stream import chunks_of
from hermes_stacks.host_agent.protocol import Request
from hermes_stacks.host_agent.system import machine, shell_commands
from hermes_stacks.host_agent.system.machine import Facts
from hermes_stacks.hosts import answers, connection, interpreters
from hermes_stacks.hosts.openssh import route_to
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, with_home
from hermes_stacks.trees import Tree

P = ParamSpec("P")
R = TypeVar("R")

# Root's PATH lacks sbin after `su` and under cron, and runuser is there.
_AS_ROOT = (
    "sh",
    "-c",
    'PATH=$PATH:/usr/sbin:/sbin; [ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"; exec "$@"',
    "sh",
)
# The system's Python, not one from a virtual environment that happens to be active.
_PYTHON = ("sh", "-c", 'p=/usr/bin/python3; [ -x $p ] || p=python3; exec $p -I -S "$@"', "sh")
# Mounts each file on its place, in a namespace that only this command and its children have.
_IN_VIEW = (
    *("unshare", "--mount", "--propagation", "slave", "sh", "-c"),
    'until [ "$1" = -- ]; do mount --bind "$1" "$2" || exit; shift 2; done; shift; exec "$@"',
    "sh",
)
_HEARTBEAT_SECONDS = 10
_IDLE_SECONDS, _IDLE_SHELL_SECONDS = 4, 10  # enough for a run of calls; sshd allows only ten sessions
# Any line about sudo, but for the warning that it prints before it goes on.
_SUDO_REFUSAL = re.compile(r"^(?!sudo: unable to resolve host).*\bsudo.*", re.MULTILINE)


@dataclass(frozen=True)
class StackHost:
    host: Host
    account: str | None
    """None for the login's own."""
    policy: str
    owner: str
    """`project/stack`."""
    machine: str | None = None
    """Once known, no operation runs on another machine at the same address."""
    view: Sequence[Sequence[str]] = ()
    """Staged files, each with the place in which our commands see it. The live agent does not."""

    @classmethod
    def of(cls, host: Host, layout: Layout, owner: str) -> Self:
        return cls(host, layout.account, layout.policy, owner)

    def facts(self) -> Facts:
        with answers.answer_of(self.host):
            return answers.facts_in(self.call(machine.facts))

    def resolved(self) -> tuple[Self, Facts]:
        """Returns a copy with the login's real home in its paths, and the host's facts."""
        facts = self.facts()
        return replace(self, policy=with_home(self.policy, facts["home"]), machine=facts["id"]), facts

    def described(self) -> Facts:
        """Returns the host's facts, with the address at which another host would reach it."""
        facts = self.facts()
        if self.host.is_local:
            return facts
        route = route_to(self.host)
        return facts | {"hostname": route.hostname, "port": route.port}

    def as_admin(self, command: Sequence[str]) -> list[str]:
        """Wraps a command to run as root if there is a dedicated account, and otherwise as the login."""
        view = [*_IN_VIEW, *(path for pair in self.view for path in pair), "--"] if self.view else []
        return [*_AS_ROOT, *view, *command] if self.account else list(command)

    def as_account(self, command: Sequence[str], *, terminal: bool = False) -> list[str]:
        # A session or a terminal of its own keeps the account from typing into the administrator's.
        runuser = ["runuser", "--pty"] if terminal else ["setsid", "-w", "runuser"]
        return self.as_admin([*runuser, "-u", self.account, "--", *command] if self.account else command)

    def entered(self, command: Sequence[str], *, terminal: bool = False) -> list[str]:
        """Wraps a command to run as the account, with the environment that Hermes gets."""
        return self.as_account([f"{self.policy}/enter", *command], terminal=terminal)

    def start(self, python: Sequence[str], program: str = bootstrap.SERVER) -> connection.Process:
        """Starts a program of the host agent under the command `python`."""
        archive = assets.host_agent()
        arguments = bootstrap.loader_arguments(archive, self.policy, program)
        process = connection.spawn(self.host, [*python, *arguments])
        bootstrap.hand_over(archive, process.stdin, process.stdout)
        return process

    def _request(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Tree) -> Request:
        log.note(self.host, f"call {function.__module__.partition('.')[2]}.{function.__name__}")
        return Request(function.__module__, function.__name__, args, kwargs, self.machine)

    def _ask(self, python: Sequence[str], request: Request) -> connection.Finished:
        return interpreters.ask(self.host, python, partial(self.start, python), request.encode())

    def _send(self, request: Request) -> connection.Process:
        """Starts a server for this request alone."""
        process = self.start(self.as_admin(_PYTHON))
        with suppress(BrokenPipeError):  # a command that ended early explains itself
            process.stdin.write(request.encode())
            process.stdin.flush()
        return process

    def _answer(self, result: connection.Finished) -> Any:
        if result.status or not (line := result.stdout.strip().rpartition("\n")[2]):
            log.note(self.host, f"failed with status {result.status}")
            log.note_traceback(self.host, result.stderr)
            raise StackError(self._explain(result.stderr.strip()))
        with answers.answer_of(self.host):
            answer = answers.parsed(line)
            if "error" in answer:
                log.note(self.host, "refused")
                raise StackError(f"On {self.host}: {answer['error']}")
            return answer["result"]

    def _way_to_root(self, stderr: str) -> str:
        if re.search(r"sudo: (command )?not found", stderr):
            return "Run this as root" if self.host.is_local else "Log in as root, with `host.user: root`"
        if "must have a tty" in stderr:
            return "Its sudoers has `requiretty`. Exempt the login with `Defaults:LOGIN !requiretty`"
        return "Run `sudo -v` first" if self.host.is_local else "Allow the login sudo without a password"

    def _explain(self, stderr: str) -> str:
        if re.search(r"python3: (command )?not found", stderr):
            return f"{self.host} has no python3. Install it there."
        if refusal := _SUDO_REFUSAL.search(stderr):
            return (
                f"A dedicated account needs root on {self.host} ({refusal[0]}). {self._way_to_root(stderr)}, "
                "or set `host.sudo: false` and `account.mode: current`."
            )
        return (
            f"A command failed on {self.host}: {stderr.splitlines()[-1] if stderr else 'it gave no reason'}"
        )

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs a function of the host agent on the host, in one round trip. Arguments travel on stdin."""
        request = self._request(function, args, kwargs)._replace(idle_seconds=_IDLE_SECONDS)
        return cast(R, self._answer(self._ask(self.as_admin(_PYTHON), request)))

    def shell(self, way_in: Sequence[str], script: str) -> connection.Finished:
        """Runs a shell script through a Python process that stays for the next script.

        `way_in` is the command that starts that Python. Without one, it is the Python that `call` uses.
        """
        python = [*way_in, *_PYTHON] if way_in else self.as_admin(_PYTHON)
        idle = _IDLE_SHELL_SECONDS if way_in else _IDLE_SECONDS
        request = self._request(shell_commands.run, [script], {})._replace(machine=None, idle_seconds=idle)
        if (result := self._ask(python, request)).status:
            return replace(result, stdout="")  # the way in failed, and has said why
        with answers.answer_of(self.host):
            status, stdout, stderr = self._answer(result)
            return connection.Finished(int(status), str(stdout), str(stderr))

    @contextmanager
    def _started(self, request: Request) -> Iterator[connection.Process]:
        """Sends a request to a new server, and yields its process.

        Leaving early, as after Ctrl-C, closes the pipes, which ends it on the host.
        """
        process = self._send(request)
        try:
            yield process
        finally:
            for pipe in (process.stdin, process.stdout, process.stderr):
                with suppress(OSError):
                    pipe.close()

    def _ended(self, process: connection.Process) -> connection.Finished:
        stdout, stderr = (pipe.read().decode(errors="replace") for pipe in (process.stdout, process.stderr))
        return connection.completed(self.host, connection.Finished(process.wait(), stdout, stderr))

    def download(self, function: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> Iterator[bytes]:
        """Runs a function on the host, and yields its standard output in chunks."""
        return self._output(self._request(function, args, kwargs), chunks_of)

    def lines(self, function: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> Iterator[bytes]:
        """Runs a function on the host, and yields each line of its output as soon as it arrives."""
        return self._output(self._request(function, args, kwargs), iter)

    def _output(self, request: Request, pieces: Callable[[IO[bytes]], Iterator[bytes]]) -> Iterator[bytes]:
        with self._started(request._replace(streams=True)) as process:
            yield from pieces(process.stdout)
            ended = self._ended(process)
        self._answer(replace(ended, stdout=ended.stderr))

    def upload(
        self, chunks: Iterable[bytes] | None, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Runs a function on the host with `chunks` as its standard input, and returns its result.

        Without `chunks`, that input ends only if we do.
        """
        with self._started(self._request(function, args, kwargs)) as process:
            if chunks is not None:
                with suppress(BrokenPipeError):
                    process.stdin.writelines(chunks)
                    process.stdin.close()
            return cast(R, self._answer(self._ended(process)))

    @contextmanager
    def holding(
        self, on_wait: Callable[[], None], function: Callable[P, None], *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[None]:
        """Runs a function that takes a lock on the host, and holds the lock while the block runs.

        The lock ends with our connection, however we end.
        """
        process, over = self._send(self._request(function, args, kwargs)), threading.Event()

        def show_life() -> None:
            with suppress(OSError, ValueError):
                while not over.wait(_HEARTBEAT_SECONDS):
                    process.stdin.write(b".")
                    process.stdin.flush()

        try:
            for line in map(bytes.strip, iter(process.stdout.readline, b"")):
                if line == b"locked":
                    break
                if line == b"waiting":
                    on_wait()
                elif line.startswith(b"{"):
                    self._answer(connection.Finished(0, line.decode(), ""))
            else:
                raise StackError(self._explain(process.stderr.read().decode(errors="replace").strip()))
            threading.Thread(target=show_life, daemon=True).start()
            yield
        finally:
            over.set()
            # This also replaces what Mitogen says of a lost connection, which is a traceback of its own.
            connection.completed(self.host, connection.finish(process))
