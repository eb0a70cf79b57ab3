"""The first process of a bubblewrap sandbox. Arguments: the limits as JSON, and perhaps one command.

Without a command it runs all that Hermes's plugin sends, so that background processes outlive the command
that started them. Standard input is then a socket. Each message has a command as JSON, and three
descriptors: the command's input, its output, and a line back to the caller. The line gets the exit status,
and the command is killed if the caller closes it first. A fourth descriptor takes its errors.
A message without descriptors is answered with `ready`, unless the sandbox is out of date, and then it ends.
Descriptor 3 is another socket for such messages, from `hermes-stacks shell`.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import signal
import socket
import sys
from contextlib import suppress

from hermes_stacks.host_agent.sandbox.landlock import close_abstract_sockets
from hermes_stacks.host_agent.sandbox.lasting_home import furnish_home

_PR_SET_DUMPABLE = 4
_LARGEST_REQUEST = 2**20
_CANNOT_RUN = 126


def _confine(limits: dict[str, int]) -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # when memory runs out, commands are killed before Hermes
    # Otherwise a command could take this process over, and keep the sandbox alive after Hermes.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4)
    close_abstract_sockets()
    for name, amount in limits.items():
        resource.setrlimit(getattr(resource, name), (amount, amount))


def _answer(line: int, status: int) -> None:
    with suppress(OSError):
        os.write(line, str(status).encode())
    os.close(line)


def _mounted() -> list[bytes]:
    """Lists the mounts, by names that change when the host moves or replaces one."""
    with open("/proc/self/mountinfo", "rb") as listing:
        return [row[3] for row in map(bytes.split, listing) if not row[4].startswith((b"/etc", b"/dev"))]


class Server:
    def __init__(self) -> None:
        self.requests, self.door = socket.socket(fileno=0), socket.socket(fileno=3)
        self.door.set_inheritable(False)
        self.mounted = _mounted()
        self.lines: dict[int, int] = {}
        """The connection to each running command's caller, by the command's process id."""

    def start(self, caller: socket.socket) -> None:
        request, descriptors, _, _ = socket.recv_fds(caller, _LARGEST_REQUEST, 4)
        if not request or not (descriptors or _mounted() == self.mounted):
            sys.exit(0)  # and the kernel ends all else in the sandbox
        if not descriptors:
            caller.send(b"ready")
            return
        stdin, output, line, *errors = descriptors
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        streams = [
            (os.POSIX_SPAWN_DUP2, source, n)
            for n, source in enumerate((stdin, output, *(errors or [output])))
        ]
        command, ignored = json.loads(request), (signal.SIGPIPE, signal.SIGXFSZ)  # by Python
        try:
            process = os.posix_spawnp(
                command[0], command, os.environ, file_actions=streams, setsid=True, setsigdef=ignored
            )
            self.lines[process] = line
        except (OSError, ValueError) as error:
            with suppress(OSError):
                os.write(output, f"The sandbox could not start the command: {error}\n".encode())
            _answer(line, _CANNOT_RUN)
        for descriptor in (stdin, output, *errors):
            os.close(descriptor)

    def reap(self) -> None:
        """Reaps the children that have ended, and sends each caller its status. Orphans come here too."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self.lines:
                    status = os.waitstatus_to_exitcode(ended[1])
                    _answer(self.lines.pop(ended[0]), 128 - status if status < 0 else status)

    def serve(self) -> None:
        children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a first process gets no signal that it does not handle
        self.requests.send(b"ready")
        while True:
            ready = select.select([0, 3, children, *self.lines.values()], [], [])[0]
            for process in [process for process, line in self.lines.items() if line in ready]:
                os.close(self.lines.pop(process))
                with suppress(ProcessLookupError):
                    os.killpg(process, signal.SIGKILL)
            if children in ready:
                os.read(children, 4096)
                self.reap()
            for caller in (self.requests, self.door):
                if caller.fileno() in ready:
                    self.start(caller)


def main() -> None:
    _confine(json.loads(sys.argv[1]))
    furnish_home()
    if sys.argv[2:]:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvp(sys.argv[2], sys.argv[2:])
        except OSError as error:
            print(f"{sys.argv[2]}: {error.strerror}", file=sys.stderr)
            sys.exit(126)
    Server().serve()
