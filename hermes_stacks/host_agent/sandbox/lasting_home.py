"""The home of the agent's bubblewrap sandbox, which outlives it.

It is not mounted over the account's, where bwrap would follow a command's links to make its mount points.
What is mounted there is linked from inside the sandbox instead.
"""

import os
from contextlib import suppress
from pathlib import Path

LASTING_HOME, SHOWN_HOME = "/var/tmp/home", "HERMES_STACKS_SHOWN_HOME"


def _link_entries(shown: Path, lasting: Path) -> None:
    lasting.mkdir(exist_ok=True)
    for entry in shown.iterdir():
        with suppress(OSError):  # the agent has something of its own there
            if entry.is_dir() and not entry.is_symlink() and entry.stat().st_dev == shown.stat().st_dev:
                _link_entries(entry, lasting / entry.name)  # it only leads to mounts
            else:
                (lasting / entry.name).symlink_to(entry)


def furnish_home() -> None:
    if (shown := os.environ.pop(SHOWN_HOME, "/")) != "/":
        with suppress(OSError):
            _link_entries(Path(shown), Path(LASTING_HOME))
            Path(shown, ".ssh").symlink_to(f"{LASTING_HOME}/.ssh")  # ssh does not go by HOME
            os.mkdir(f"{LASTING_HOME}/.ssh", 0o700)
