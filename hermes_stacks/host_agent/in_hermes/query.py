"""Runs on the host, under Hermes's own Python: one turn of `hermes chat`.

The question comes on stdin, since every account can read a process's arguments. Hermes's own `-z` is not
used, because it approves every command.
"""

import json
import os
import signal
import sys
import threading

from hermes_stacks.host_agent.in_hermes.adapters import Installed
from hermes_stacks.host_agent.in_hermes.startup import patch_hermes_or_exit


def _stop_when_the_caller_leaves(descriptor: int) -> None:
    os.read(descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_when_the_caller_leaves, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.argv = [request["command"], "chat", "--quiet", f"--query={request['text']}"]
    patch_hermes_or_exit(request["source"])
    sys.exit(Installed(request["version"], request["source"])["command_line"]())
