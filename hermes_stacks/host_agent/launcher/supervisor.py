"""Stays outside Hermes's wall for as long as Hermes runs.

It passes signals in and the exit status out, feeds systemd's watchdog, and runs guards for Hermes.
guard_client.py describes the requests. Nothing else crosses the wall.
"""

from __future__ import annotations

import os
import runpy
import select
import shutil
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.launcher.guard_client import PASSED_ON
from hermes_stacks.host_agent.sandbox.bwrap import exit_status
from hermes_stacks.host_agent.sandbox.guard_log import FOR_HERMES

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FORWARDED = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)
_LARGEST_REQUEST = 4 * 2**20
_GRACE_SECONDS = 10


def _become_guard(line: socket.socket, guards: dict[str, str]) -> None:
    """Reads a request, and runs the guard in this process, which has most of its modules already."""
    head, streams, _, _ = socket.recv_fds(line, 8, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    if len(streams) != 3 or (size := int.from_bytes(head, "big")) > _LARGEST_REQUEST:
        raise ValueError("the request is malformed")
    words = os.fsdecode(line.makefile("rb").read(size)).split("\0")[:-1]
    line.detach()
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    values, (name, *arguments) = words[: len(PASSED_ON)], words[len(PASSED_ON) :]
    if not os.path.exists(guards.get(name, "")):
        raise ValueError(f"this stack has no guard {name}. Run `up`, and start Hermes again")
    os.environ.update({key: value for key, value in zip(PASSED_ON, values) if value}, **{FOR_HERMES: "1"})
    sys.argv = [guards[name], *arguments]
    if running_archive().name not in Path(sys.argv[0]).read_text("utf-8"):  # an update brought another
        for module in [module for module in sys.modules if module.startswith("hermes_stacks")]:
            del sys.modules[module]
    runpy.run_path(sys.argv[0], run_name="__main__")


class Supervisor:
    def __init__(self, guards: dict[str, str]) -> None:
        self.guards = guards
        self.folder: Path | None = None
        self.child = self.hermes = self.signalled = 0
        self.lines: dict[int, socket.socket] = {}
        """The connection to each running guard's caller, by the guard's process id."""
        self.events = select.poll()
        self.requests = socket.socket(socket.AF_UNIX)
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def listen(self, tmp: Path) -> tuple[Path, Path]:
        """Opens the sockets for requests and for systemd's notices, and returns their paths.

        The paths are deleted once they are mounted.
        """
        self.folder = tmp / f"supervisor-{os.urandom(6).hex()}"
        self.folder.mkdir(0o700)
        os.chdir(self.folder)  # a socket's path has room for 100 bytes
        for name, listener in (("requests", self.requests), ("notices", self.notices)):
            listener.bind(name)
            self.events.register(listener, select.POLLIN)
        self.requests.listen(128)
        os.chdir("/")
        return self.folder / "requests", self.folder / "notices"

    def _forward(self, number: int, _: object = None) -> None:
        if number == signal.SIGALRM:
            os.kill(self.child, signal.SIGKILL)
        elif self.hermes or number in _ENDING:
            self.signalled = number
            with suppress(ProcessLookupError):
                os.kill(self.hermes or self.child, number)

    def _accept(self) -> None:
        line, _ = self.requests.accept()
        if not self.hermes:  # the first call is wall_init's
            self.hermes = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            with suppress(OSError):
                os.open(f"/proc/{self.hermes}", os.O_RDONLY)  # by which `status` and `verify` find Hermes
            shutil.rmtree(self.folder or "", ignore_errors=True)
        elif process := os.fork():
            self.lines[process] = line
            self.events.register(line, 0)  # which leaves only its closing
        else:
            self._serve(line)

    def _serve(self, line: socket.socket) -> NoReturn:
        status: object = 0
        try:
            signal.set_wakeup_fd(-1)
            for number in (*_FORWARDED, signal.SIGCHLD, signal.SIGALRM):
                signal.signal(number, signal.SIG_DFL)
            os.setsid()
            _become_guard(line, self.guards)
        except SystemExit as ending:
            status = ending.code or 0
        except Exception as error:
            status = f"hermes-stacks: {error}"
        finally:
            with suppress(OSError):
                sys.stdout.flush()
                if not isinstance(status, int):
                    print(status, file=sys.stderr, flush=True)
            os._exit(status if isinstance(status, int) else 1)

    def _hang_up(self, process: int, status: int | None = None) -> None:
        """Answers a guard's caller or, without a status, kills a guard whose caller has gone."""
        with self.lines.pop(process) as line, suppress(OSError):
            self.events.unregister(line)
            if status is not None:
                line.send(str(status).encode())
            else:
                os.kill(process, signal.SIGKILL)
                os.killpg(process, signal.SIGKILL)

    def _feed_watchdog(self) -> None:
        """Passes WATCHDOG=1 on to systemd. Other notices could name another process as the unit's."""
        if b"WATCHDOG=1" in self.notices.recv(4096).splitlines():
            address = os.environ.get("NOTIFY_SOCKET", "")
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"WATCHDOG=1", "\0" + address[1:] if address.startswith("@") else address)

    def _wait(self, woken: int) -> int:
        while True:
            for descriptor, _ in self.events.poll():
                if descriptor == self.requests.fileno():
                    with suppress(OSError):  # at a limit on processes, one call fails and Hermes goes on
                        self._accept()
                elif descriptor == self.notices.fileno():
                    self._feed_watchdog()
                elif descriptor == woken:
                    os.read(woken, 4096)
                elif descriptor == 1:
                    self.events.unregister(1)
                    self._forward(signal.SIGTERM)
                    signal.alarm(_GRACE_SECONDS)
                for process in [each for each, line in self.lines.items() if line.fileno() == descriptor]:
                    self._hang_up(process)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.child:
                    return exit_status(ended[1])
                if ended[0] in self.lines:
                    self._hang_up(ended[0], exit_status(ended[1]))

    def run(
        self,
        command: list[str],
        environment: dict[str, str],
        *,
        ends_with_caller: bool,
        again: Callable[[int], bool] = lambda _: False,
    ) -> NoReturn:
        """Runs the command in a session of its own, from which it cannot type into the caller's terminal.

        `again` is given the exit status, and tells whether to start it once more.
        """
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        self.events.register(woken, select.POLLIN)
        if ends_with_caller:
            self.events.register(1, 0)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            while True:
                self.child = os.posix_spawnp(
                    command[0], command, environment, setsid=True, setsigdef=[signal.SIGPIPE]
                )
                self.hermes = 0 if self.folder else self.child
                for number in (*_FORWARDED, signal.SIGALRM):
                    signal.signal(number, self._forward)
                if not again(status := self._wait(woken)) or self.signalled:
                    break
        finally:
            for process in list(self.lines):
                self._hang_up(process)
            shutil.rmtree(self.folder or "", ignore_errors=True)
        if (
            status == 128 + self.signalled and self.signalled in _ENDING
        ):  # which systemd counts as a clean stop
            signal.signal(self.signalled, signal.SIG_DFL)
            os.kill(os.getpid(), self.signalled)
        sys.exit(status)
