"""The file in which a gateway says which process it is, and which patches, tools and model it has."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path

PATCH_RECORD = "gateway_patches.json"
_recorded: dict[str, dict[str, str]] = {}
_writing = threading.Lock()


def process_identity(pid: object) -> list[str]:
    """Returns a process's id in its own PID namespace, and its start time.

    Both read the same from outside a wall.
    """
    status, stat = (Path(f"/proc/{pid}/{name}").read_text(errors="replace") for name in ("status", "stat"))
    own_id = [line for line in status.splitlines() if line.startswith(("Pid:", "NSpid:"))][-1].split()[-1]
    return [own_id, stat.rpartition(")")[2].split()[19]]


def record(home: str, topic: str, states: dict[str, str]) -> None:
    with _writing, contextlib.suppress(OSError):  # the proof then fails
        _recorded[topic] = states
        draft = Path(home, f".{PATCH_RECORD}.new")
        draft.write_text(json.dumps({"process": process_identity("self"), **_recorded}))
        os.replace(draft, Path(home, PATCH_RECORD))
