"""The present state of what roles reported as theirs."""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.system import files


def _path_state(path: str) -> str:
    if not os.path.lexists(path):
        return "missing"
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return f"a link to {os.readlink(path)}"
    text = files.read_text(Path(path))
    content = "" if text is None else " content " + hashlib.sha256(text.encode()).hexdigest()[:8]
    return files.ownership(status) + content


def _command_state(command: list[str]) -> str:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return "missing"
    output = " ".join(result.stdout.decode(errors="replace").split())[:300]
    return output or ("missing" if result.returncode else "present")


def _state(item: dict[str, Any]) -> tuple[str, str]:
    if "path" in item:
        return item["path"], _path_state(item["path"])
    return item["name"], _command_state(item["argv"])


def take(owned: list[dict[str, Any]]) -> dict[str, str]:
    """Returns the present state of each item, by its path or name.

    An item is {path}, or {name, argv} for a command whose output must stay the same.
    """
    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(_state, [item for item in owned if "path" in item or "name" in item]))
