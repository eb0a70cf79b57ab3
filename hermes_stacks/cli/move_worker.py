"""The process that does a move for the command.

It ends with the command, except from the moment that the agent is stopped. Then it goes on to the end, since
two hosts cannot settle between themselves which of them runs the agent.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress

from hermes_stacks.errors import StackError
from hermes_stacks.project.project import Project
from hermes_stacks.resources.moving import Moving, one_at_a_time

_needed = threading.RLock()


def _end_with_the_command() -> None:
    while os.read(0, 1):
        pass
    with _needed:
        os._exit(1)


def _shield() -> None:
    _needed.acquire()


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    line = os.dup(1)
    os.dup2(2, 1)

    def say(**news: object) -> None:
        with suppress(OSError):
            os.write(line, json.dumps(news).encode() + b"\n")

    def progress(message: str) -> None:
        say(progress=message)

    try:
        with one_at_a_time(Moving(Project.find(), *sys.argv[1:]), progress):
            done = Moving(Project.find(), *sys.argv[1:]).run(progress, _shield)  # as it is after the wait
        say(done=done)
    except (StackError, OSError) as error:
        say(error=str(error), exit_code=getattr(error, "exit_code", 1))


if __name__ == "__main__":
    main()
