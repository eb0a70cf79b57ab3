"""Looks for the broker's keys in all that the account can read, and wipes the copies that Hermes made."""

from __future__ import annotations

import contextlib
import glob
import os
import pwd
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hermes_stacks.host_agent.broker import records
from hermes_stacks.host_agent.observe import fleet
from hermes_stacks.host_agent.observe.copies import texts_to_find
from hermes_stacks.host_agent.system import files, users
from hermes_stacks.host_agent.system.masking import Mask

_SECONDS, _BLOCK, _MOST_COPIES = 120, 2**20, 100
_SUBORDINATE = 100_000  # where the ids of containers' users begin
_NO_FILES = ("/proc", "/sys")
# An executable or a library, but no core dump. Then gzip, xz, zstd and Debian's packages.
_BINARY = re.compile(rb"\x7fELF.{12}[\x02\x03]\x00|\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|!<arch>", re.DOTALL)
Texts = Mapping[str, list[bytes]]


def _keys(policy: str) -> dict[str, str]:
    return dict(files.read_json(Path(policy, records.SECRETS)))


def _matches(stream: IO[bytes], texts: Texts, size: float = float("inf")) -> Iterator[tuple[str, int, int]]:
    """Yields the name, offset and length of each key in the next `size` bytes."""
    overlap, kept, offset = max(len(form) for forms in texts.values() for form in forms) - 1, b"", 0
    while size > 0 and (block := stream.read(int(min(_BLOCK, size)))):
        content, size = kept + block, size - len(block)
        for name, forms in texts.items():
            for form in (form for form in forms if form in content):
                yield from (
                    (name, offset + at.start(), len(form)) for at in re.finditer(re.escape(form), content)
                )
        kept = content[-overlap:]
        offset += len(content) - len(kept)


def _files_in(folder: str, skipped: tuple[str, ...] = ()) -> Iterator[str]:
    """Yields the files below a folder, and each folder that cannot be entered."""
    folders = [folder]
    while folders:
        if not os.access(folder := folders.pop(), os.R_OK | os.X_OK) or not os.path.isdir(folder):
            yield folder
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.path not in skipped:
                    folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield entry.path


def _opened(path: str, mode: str) -> IO[bytes]:
    return open(
        path, mode, 0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    )


def _is_system_binary(file: IO[bytes]) -> bool:
    """Tells whether a large file is a program or a compressed archive of root's, as most of a host is."""
    status = os.fstat(file.fileno())
    return (
        not status.st_uid and status.st_size > 2**16 and bool(_BINARY.match(os.pread(file.fileno(), 18, 0)))
    )


def _search(paths: Iterable[str], texts: Texts, owners: Callable[[int], bool]) -> dict[str, Any]:
    """Returns the `copies`, and the paths that are `closed` though one of the `owners` could open them."""
    found: dict[str, Any] = {"copies": [], "closed": []}
    deadline = time.monotonic() + _SECONDS
    for path in paths:
        if time.monotonic() > deadline:
            return found | {"error": f"there was too much to read in {_SECONDS} s"}
        with contextlib.suppress(OSError):
            if not os.access(path, os.R_OK) or os.path.isdir(path):
                found["closed"] += [path] * (owners(os.lstat(path).st_uid) and not path.startswith("/proc/"))
                continue
            with _opened(path, "rb") as file:
                names = () if _is_system_binary(file) else {name for name, _, _ in _matches(file, texts)}
            found["copies"] += [[path, name] for name in names]
    return found


def _in_files(uid: int, first: list[str], texts: Texts) -> dict[str, Any]:
    users.become(uid)
    processes = (path for name in ("environ", "cmdline") for path in glob.glob(f"/proc/[0-9]*/{name}"))
    folders = [*(_files_in(folder, tuple(first)) for folder in first), _files_in("/", (*_NO_FILES, *first))]
    return _search(chain(processes, *folders), texts, lambda owner: owner == uid or owner >= _SUBORDINATE)


def _in_memory(uid: int, texts: Texts) -> dict[str, Any]:
    """Reads as root the memory that belongs to the account, since most hosts let only a parent do so."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError), open(process / "mem", "rb", 0) as memory:
            if os.fstat(memory.fileno()).st_uid != uid:
                continue
            title = f"the memory of {(process / 'comm').read_text(errors='replace').strip()}"
            regions = rb"(?m)^(\w+)-(\w+) rw.*\n(?:.*\n)+?Rss: +(\d+)"
            for start, end, resident in re.findall(regions, (process / "smaps").read_bytes()):
                with contextlib.suppress(OSError):
                    memory.seek(int(start, 16))
                    size = int(end, 16) - int(start, 16) if int(resident) else 0
                    found |= {(title, name) for name, _, _ in _matches(memory, texts, size)}
    return {"copies": sorted(found)}


def readable_keys(policy: str, account: str, first: list[str]) -> dict[str, Any]:
    """Searches the folders `first`, and then the whole host.

    Returns `copies`, each a place and a name, the keys that are too `short` to find, and any `errors`.
    """
    keys, uid = _keys(policy), pwd.getpwnam(account).pw_uid
    texts = {name: forms for name, key in keys.items() if (forms := texts_to_find(name, key))}
    searches = {"files": lambda: _in_files(uid, first, texts), "memory": lambda: _in_memory(uid, texts)}
    answers = list(fleet.side_by_side(searches if texts else {}, _SECONDS + 60).values())
    # The agent can take its own rights to a file away, and give them back. So root reads those.
    if closed := [path for answer in answers for path in answer.get("closed", ())]:
        behind = partial(_search, chain.from_iterable(map(_files_in, closed)), texts, lambda _: False)
        answers += fleet.side_by_side({"closed": behind}, _SECONDS + 60).values()
    mask = Mask(keys.values())
    copies = [[mask(place), name] for answer in answers for place, name in answer.get("copies", [])]
    errors = [answer["error"] for answer in answers if "error" in answer]
    return {"copies": copies[:_MOST_COPIES], "short": sorted(keys.keys() - texts.keys()), "errors": errors}


def wipe_copies(policy: str, account: str, home: str) -> None:
    """Overwrites the keys in the files of the Hermes home, as the account.

    Hermes quotes a key in its logs and its records of logins. Databases and commands' files are left alone.
    """
    texts = {name: [key.encode()] for name, key in _keys(policy).items() if len(key) >= 12}

    def wipe() -> None:
        for path in _files_in(home, (f"{home}/sandboxes",)):
            with contextlib.suppress(OSError), _opened(path, "r+b") as file:
                for _, offset, length in [] if ".db" in Path(path).name else list(_matches(file, texts)):
                    os.pwrite(file.fileno(), b"*" * length, offset)

    if texts:
        users.as_user(pwd.getpwnam(account).pw_uid, wipe)
