"""Checks that a live sandbox still runs commands, and still has the host's folders and not former copies."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Mapping

_PROBE = 'echo "$(uname -r)"; stat -L -c "%d %i" -- "$@" && cd -- "$0"'
_SECONDS = 30


def _is_replaced(source: str, seen: str) -> bool:
    try:
        found = os.stat(source)
    except PermissionError:  # root's engine can mount what the account cannot see
        return False
    except OSError:
        return True
    return seen != f"{found.st_dev} {found.st_ino}"


def sandbox_fault(
    enter: list[str], workdir: str, binds: Mapping[str, str], environment: Mapping[str, str] | None = None
) -> str:
    """Returns what is wrong with a live sandbox, or "" if it works.

    `enter` runs the rest of its arguments inside. `binds` has each target's source.
    """
    command = [*enter, "bash", "-c", _PROBE, workdir, *binds]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"does not run a command within {_SECONDS} s"
    kernel, *seen = done.stdout.decode(errors="replace").splitlines() or [""]
    # An engine in a virtual machine, such as Docker Desktop's, numbers the files anew.
    if kernel in ("", os.uname().release) and len(seen) == len(binds):
        for (target, source), identity in zip(binds.items(), seen):
            if _is_replaced(source, identity):
                return f"has a former copy of {source} at {target}"
    if done.returncode or len(seen) != len(binds):
        # The sandbox wrote these words, and they reach the operator's terminal.
        words = (done.stderr or done.stdout).decode(errors="replace").split()
        return "cannot run a command: " + "".join(filter(str.isprintable, " ".join(words)))[-200:]
    return ""


def lasting_faults(look: Callable[[set[str] | None], dict[str, str]]) -> list[str]:
    """Lists the faults that last two seconds, since a sandbox may be ending, or briefly at a limit.

    `look` returns the faults of the named sandboxes, or of all.
    """
    if faults := look(None):
        time.sleep(2)
        faults = look(set(faults))
    return [f"{name} {fault}" for name, fault in sorted(faults.items())]
