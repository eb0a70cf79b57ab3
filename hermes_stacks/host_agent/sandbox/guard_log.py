"""Logs a guard's messages for the operator. Its own output would reach only the model."""

from __future__ import annotations

import os
import sys
import syslog
import time
from contextlib import suppress
from pathlib import Path

FOR_HERMES = "HERMES_STACKS_FOR_HERMES"  # set for a guard that was called from behind the wall


class Refused(Exception):
    """The stack does not allow what a guard was asked for."""


def _without_following(path: str, flags: int) -> int:
    """Opens a file that Hermes could have replaced by a link to one outside its wall."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def tell_operator(home: str | Path, message: str) -> None:
    """Logs a warning to the journal and to Hermes's errors.log.

    The same one is logged only once a day, since Hermes repeats itself on each command.
    """
    log, today = Path(home, "logs", "errors.log"), time.strftime("%Y-%m-%d")
    message = " ".join(message.split())
    with suppress(OSError):
        log.parent.mkdir(exist_ok=True)
        with open(log, "a+", encoding="utf-8", errors="replace", opener=_without_following) as file:
            file.seek(0)
            if any(line.startswith(today) and line.endswith(f"{message}\n") for line in file):
                return
            file.write(f"{today} {time.strftime('%H:%M:%S')},000 WARNING hermes-stacks: {message}\n")
    syslog.openlog("hermes-stacks")
    syslog.syslog(syslog.LOG_WARNING, f"{Path(sys.argv[0]).parent.name}: {message}")


def tell_withheld(home: str | Path, name: str) -> None:
    tell_operator(
        home,
        f"{name} was withheld from commands, since the stack's `env` does not list it. "
        f"To allow it, add `{name}: {{secret: {name}}}` to `env`, and run `up`.",
    )
