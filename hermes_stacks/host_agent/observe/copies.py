"""Searches the places where an administrator leaves files for a stack's secrets, as a user without rights."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.env_file import parse_env
from hermes_stacks.host_agent.system.users import STRANGER, as_user

PLACES = (
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/var/backups",
    "/var/www",
    "/etc",
    "/home",
    "/root",
    "/srv",
    "/opt",
)
SECONDS = 15
_DEPTH, _LARGEST = 3, 2**20
# Other secrets, such as a host's name or a short word, may stand anywhere without harm.
_NAME_OF_A_KEY, _KEY = re.compile(r"KEY|TOKEN|SECRET|PASSWORD"), re.compile(r"(?=.*\d)\S{20,}")


class Search(TypedDict):
    copies: dict[str, list[str]]
    """The names of the secrets that each file has."""
    is_whole: bool


def _texts_to_find(env: str, names: Sequence[str]) -> dict[str, bytes]:
    """Returns, by name, a secret's value if that is a key, and otherwise its whole line in .env."""
    texts = {}
    for line in env.split("\n"):
        for name, value in parse_env(line).items():
            is_key = _NAME_OF_A_KEY.search(name) and _KEY.fullmatch(value) and value in line
            texts[name] = (value if is_key else line).encode()
    return {name: texts[name] for name in names if name in texts}


def _files_in(places: Sequence[str]) -> Iterator[str]:
    """Yields the small files, the upper ones first. It follows no link."""
    folders = deque((place, 0) for place in places)
    while folders:
        folder, depth = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False) and depth < _DEPTH:
                        folders.append((entry.path, depth + 1))
                    elif entry.is_file(follow_symlinks=False) and entry.stat().st_size <= _LARGEST:
                        yield entry.path


def search(texts: dict[str, bytes], places: Sequence[str], seconds: float) -> Search:
    found, deadline = Search(copies={}, is_whole=True), time.monotonic() + seconds
    for path in _files_in(places):
        if time.monotonic() > deadline:
            return Search(copies=found["copies"], is_whole=False)
        with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            content = file.read(_LARGEST) or b""
            if names := [name for name, text in texts.items() if text in content]:
                found["copies"][path] = names
    return found


def open_to_all(home: str, names: list[str]) -> Search:
    """Finds the files that any user can read and that have one of the named secrets of the home's .env."""
    texts = _texts_to_find(files.read_text(Path(home, ".env")) or "", names)
    found: Search = as_user(STRANGER, partial(search, texts, PLACES, SECONDS))
    return found
