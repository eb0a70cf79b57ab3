"""What the guards share for `hermes-stacks shell`."""

from __future__ import annotations

import os
import sys

SHELL = "--shell"  # as a guard's first argument, before the command
IT_IS_NEW = "The agent has no live sandbox now. This is a new one, on its workspace."
_ON_A_NEW_TERMINAL = """
import os, pty, sys
sized = 'stty rows %s cols %s; export TERM="$0"; exec "$@"' % tuple(sys.argv[1:3])
typed = lambda keys: os.read(keys, 1024) or os._exit(129)
status = os.waitstatus_to_exitcode(pty.spawn(["sh", "-c", sized, *sys.argv[3:]], stdin_read=typed))
sys.exit(status if status >= 0 else 128 - status)
"""


def on_a_new_terminal(python: str, command: list[str], kind: str) -> list[str]:
    """Wraps a command so that it runs on a new pseudo-terminal, with `kind` as its TERM.

    This is for a place that is given no terminal, or must not be given ours.
    """
    columns, lines = os.get_terminal_size(0)
    return [python, "-ISc", _ON_A_NEW_TERMINAL, str(lines), str(columns), kind, *command]


def terminal_kind() -> str:
    return os.environ.get("TERM", "dumb")


def say_it_is_new() -> None:
    print(IT_IS_NEW, file=sys.stderr, flush=True)
