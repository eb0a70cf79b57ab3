"""Runs commands in the agent's sandbox, and mirrors a few of its files for Hermes's own functions to read.

The agent decides what a command prints, so all of it is treated as data. Runs in Hermes's process.
"""

from __future__ import annotations

import base64
import binascii
import contextlib
import importlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from hermes_stacks.host_agent.in_hermes.patching import Policy

Files = dict[str, Optional[bytes]]  # by their path in the sandbox; None for a folder.
_ENTRY = "=hermes-stacks-file="
_MOST_FILES = 300
LARGEST_MIRRORED = 2**20
# Each takes paths. `copy` and `name` pass over all but regular files, such as a FIFO.
_FUNCTIONS = f"""
entry() {{ printf '\\n{_ENTRY}%s:%s:' "$1" "$(printf %s "$2" | base64 | tr -d '\\n')"; }}
folder() {{ for f; do [ ! -d "$f" ] || entry d "$f"; done; }}
name() {{ for f; do [ ! -f "$f" ] || entry f "$f"; done; }}
copy() {{ for f; do
    [ -f "$f" ] && [ -r "$f" ] && entry f "$f" && head -c {LARGEST_MIRRORED} < "$f" | base64 | tr -d '\\n'
done; }}
"""


def name_in_sandbox(policy: Policy, path: str) -> str:
    """Returns the sandbox's name for a path of the host, or "" if commands do not have that folder."""
    plain = Path(os.path.normpath(path))
    for source, target in policy["host_names"]:
        if plain.is_relative_to(source):
            return str(Path(target, plain.relative_to(source)))
    return ""


def folder_in_sandbox(policy: Policy, folder: object) -> str:
    """Translates a current folder of Hermes's to the sandbox's. Its home, or none, becomes the workspace."""
    plain = Path(os.path.normpath(str(folder or ".")))
    known = (policy["workdir"], *(target for _, target in policy["host_names"]))
    if any(map(plain.is_relative_to, known)) and not plain.is_relative_to(policy["home"]):
        return str(plain)
    return name_in_sandbox(policy, str(plain)) or str(policy["workdir"])


def would_be_billed(policy: Policy) -> bool:
    """Tells whether a command would first have to start a cloud's sandbox."""
    return policy["billed"] and not importlib.import_module("tools.terminal_tool")._active_environments


def run_in_sandbox(policy: Policy, script: str, seconds: int = 10, folder: str = "/") -> str:
    """Runs a script in the agent's sandbox, and returns its output.

    An empty `folder` is that of the agent's last command. The `exit` keeps Hermes from taking the script's
    folder and variables for the agent's.
    """
    sandbox = importlib.import_module("tools.file_tools")._get_file_ops(policy["task"]).env
    return str(sandbox.execute(f"{script}\nexit", cwd=folder, timeout=seconds)["output"])


def read_files(policy: Policy, script: str) -> Files:
    """Runs a script in the sandbox as one command, and returns the files that it names.

    The script calls `copy`, `name` (for an empty copy) and `folder`.
    """
    try:
        output = run_in_sandbox(policy, _FUNCTIONS + script)
    except Exception as error:  # a sandbox that does not start, for one. The turn goes on.
        logging.getLogger("hermes-stacks").warning("The workspace was not read: %s", error)
        return {}
    files: Files = {}
    for line in [line for line in output.splitlines() if line.startswith(_ENTRY)][:_MOST_FILES]:
        with contextlib.suppress(ValueError, binascii.Error):
            kind, name, content = line[len(_ENTRY) :].split(":")
            path = os.path.normpath("/" + base64.b64decode(name).decode().lstrip("/"))
            files.setdefault(path, base64.b64decode(content)[:LARGEST_MIRRORED] if kind == "f" else None)
    return files


class Mirror:
    def __init__(self, root: str) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        return Path(self.root + os.path.normpath("/" + name.lstrip("/")))

    def in_sandbox_terms(self, text: str) -> str:
        return text.replace(f"{self.root}/", "/").replace(self.root, "/")


@contextlib.contextmanager
def mirrored(files: Files) -> Iterator[Mirror]:
    """Yields a private temporary folder with these files. It has nothing but regular files and folders."""
    with tempfile.TemporaryDirectory(prefix="mirror") as root:
        mirror = Mirror(os.path.realpath(root))
        for name, content in files.items():
            with contextlib.suppress(OSError, ValueError):
                path = mirror.path(name)
                (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
                if content is not None:
                    path.write_bytes(content)
        yield mirror
