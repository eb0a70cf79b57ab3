"""Searches the places where an administrator leaves files for a stack's secrets, as a user without rights."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.observe import fleet
from hermes_stacks.host_agent.protocol import SECRET_FILES, Refused
from hermes_stacks.host_agent.system import files, users
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.masking import Mask

PLACES = "/tmp /var/tmp /dev/shm /var/backups /var/www /etc /home /root /srv /opt"
_SECONDS, _DEPTH, _LARGEST = 15, 3, 2**20
# Stacks keep addresses and certificates among their secrets too, but those stand in many files without harm.
_PUBLIC = re.compile(r"[\w.@+-]+\.[a-z]{2,}|\w+://[\w.:-]+(/.{0,15})?|(-+(BEGIN|END) CERTIFICATE-+[^-]*)+")


def texts_to_find(name: str, value: str) -> list[bytes]:
    """Returns what gives a secret away: a long one by itself, and a shorter one as a variable's value."""
    if len(value := value.strip()) < 8 or _PUBLIC.fullmatch(value):
        return []
    escaped = re.sub(r'(["\\])', r"\\\1", value)  # as in .env
    named = [name + way for way in (f"={value}", f"='{value}", f'="{escaped}', f": {value}", f': "{escaped}')]
    forms = {value, escaped} if len(value) >= 16 else named
    return [form.encode() for form in forms]


def _secrets_in(entry: os.DirEntry[str], texts: Mapping[str, list[bytes]]) -> list[str]:
    if not entry.is_file(follow_symlinks=False) or entry.stat().st_size > _LARGEST:
        return []
    with open(os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        content = file.read(_LARGEST) or b""
    return [name for name, forms in texts.items() if any(form in content for form in forms)]


def search(texts: Mapping[str, list[bytes]], places: Sequence[str], seconds: float) -> dict[str, Any]:
    """Searches the upper folders first, and follows no link.

    Returns `copies`, the names of the secrets in each file, and an `error` if it did not get to the end.
    """
    copies: dict[str, list[str]] = {}
    folders, deadline = deque((place, 0) for place in places), time.monotonic() + seconds
    while folders:
        folder, depth = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if time.monotonic() > deadline:
                    return {"copies": copies, "error": f"there are too many files to search in {seconds} s"}
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False) and depth < _DEPTH:
                        folders.append((entry.path, depth + 1))
                    elif names := _secrets_in(entry, texts):
                        copies[entry.path] = names
    return {"copies": copies}


def open_to_all(policy: str, home: str, in_env: list[str]) -> dict[str, Any]:
    """Runs `search` for the named secrets of .env, and for those of the services and credential files.

    Its `copies` are pairs of a path and the names.
    """
    variables = read_env(home)
    if missing := [name for name in in_env if name not in variables]:
        raise Refused(f"{home}/.env lacks {missing[0]}, so no copy of it can be found")
    secrets = {name: variables[name] for name in in_env}
    for path in Path(policy).glob(SECRET_FILES):
        secrets.update(json.loads(files.read_text(path) or "{}"))
    texts = {name: texts_to_find(name, value) for name, value in secrets.items()}

    def as_a_stranger() -> dict[str, Any]:
        users.become(users.STRANGER)
        return search(texts, PLACES.split(), _SECONDS)

    # That kills a search which hangs, as on a share whose server is gone.
    found: dict[str, Any] = fleet.side_by_side({"search": as_a_stranger}, 2 * _SECONDS)["search"]
    mask = Mask(secrets.values())  # a file may be named after what it holds
    return found | {"copies": [[mask(path), names] for path, names in found.get("copies", {}).items()]}
