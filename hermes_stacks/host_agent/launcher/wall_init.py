"""The first program behind Hermes's wall. It tells the supervisor its process, and becomes the command."""

import _socket
import os
import signal
import sys

from hermes_stacks.host_agent.launcher.guard_client import SUPERVISOR
from hermes_stacks.host_agent.sandbox.landlock import close_abstract_sockets


def main() -> None:
    close_abstract_sockets()
    _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM).connect(SUPERVISOR)
    os.closerange(3, 1024)  # the caller may have left something open
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[1], sys.argv[1:])
    except OSError as error:
        sys.exit(f"hermes-stacks: {sys.argv[1]}: {error.strerror}, behind Hermes's wall")
