"""How a guard tells the operator something. Its own output would reach only the model."""

from __future__ import annotations

import sys
import syslog
import time
from contextlib import suppress
from pathlib import Path


def tell_operator(home: str | Path, message: str) -> None:
    """In the journal and in Hermes's own log of errors, once a day: Hermes repeats itself on each command."""
    log, today = Path(home, "logs", "errors.log"), time.strftime("%Y-%m-%d")
    message = " ".join(message.split())
    with suppress(OSError):
        lines = log.read_text("utf-8", "replace").splitlines()
        if any(line.startswith(today) and line.endswith(message) for line in lines):
            return
    syslog.openlog("hermes-stacks")
    syslog.syslog(syslog.LOG_WARNING, f"{Path(sys.argv[0]).parent.name}: {message}")
    with suppress(OSError):
        log.parent.mkdir(exist_ok=True)
        with log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{today} {time.strftime('%H:%M:%S')},000 WARNING hermes-stacks: {message}\n")


def tell_withheld(home: str | Path, name: str) -> None:
    tell_operator(
        home,
        f"{name} was withheld from commands, since the stack's `env` does not list it. "
        f"To allow it, add `{name}: {{secret: {name}}}` to `env`, and run `up`.",
    )
