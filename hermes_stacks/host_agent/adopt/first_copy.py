"""Copies a Hermes that was set up by hand into a stack, as a backup that no file ever holds.

Its user reads it and the stack's account writes it, so root opens no path of either.
"""

from __future__ import annotations

import io
import os
import pwd
import stat
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.backup import archive, swapping
from hermes_stacks.host_agent.backup.home_contents import ASIDE, STAGED, found_in, roots_folders, why_left_out
from hermes_stacks.host_agent.backup.packing import opened_part
from hermes_stacks.host_agent.backup.tar_stream import chunks_of
from hermes_stacks.host_agent.backup.unpacking import Unpacker, folder_at
from hermes_stacks.host_agent.in_hermes.adapters import CREDENTIALS
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, users
from hermes_stacks.host_agent.system.deletion import remove_tree

_DONE, _STAGED, _PART = ".copied", f"{STAGED}first-copy", "memory"
SETTINGS, NOT_NEEDED = "settings, which the stack has", "programs, caches and logs"
_NOT_COPIED = {
    SETTINGS: (".env", "config.yaml", "active_profile"),
    "settings that a stack does not read": (".env.*", ".op.env*", "config.yaml.*", "gateway.json*"),
    "other profiles": ("profiles",),
    "the files of its sandboxes": ("sandboxes",),
    "earlier backups": ("backups", "state-snapshots", "profile-exports"),
    "files from outside the home": ("_external",),
    NOT_NEEDED: ("logs", "bin", "venv", ".venv", ".git", "stack-credentials", "*.db-shm"),
}


def why_not_copied(steps: list[str]) -> str:
    """Returns why a path is not copied, or "" if it is.

    The rules are a backup's, but logins come along. It judges the path itself, not the folders above it.
    """
    for reason, patterns in _NOT_COPIED.items():
        if len(steps) == 1 and any(fnmatchcase(steps[0], pattern) for pattern in patterns):
            return reason
    reason = why_left_out(_PART, steps)
    return NOT_NEEDED if reason and "credential" not in reason else ""


class Item(NamedTuple):
    steps: list[str]
    kind: bytes
    mode: int
    changed: float
    size: int = 0
    open: Callable[[], IO[bytes]] | None = None
    link: str = ""


def as_backup(items: Iterable[Item], warnings: dict[str, str]) -> Iterator[bytes]:
    """Yields the bytes of a backup that holds the items.

    Each folder must come just before what is in it. `warnings` may grow meanwhile.
    """
    yield archive.beginning("", [_PART])
    count = 0
    for item in items:
        info = tarfile.TarInfo("/".join([_PART, *item.steps]))
        info.type, info.size, info.linkname, info.mtime = item.kind, item.size, item.link, int(item.changed)
        info.mode = item.mode & 0o755 | (0o700 if item.kind == tarfile.DIRTYPE else 0o600)
        yield archive.header(info)
        if item.open:
            sent = 0
            with item.open() as file:
                for chunk in chunks_of(file):
                    if (sent := sent + len(chunk)) <= item.size:
                        yield chunk
            if sent != item.size:
                raise Refused(f"{'/'.join(item.steps)!a} changed while it was read.")
            yield archive.padding(item.size)
        count += 1
    yield archive.json_member(f"{_PART}.json", {"entries": count, "left_out": {}, "warnings": warnings})
    yield archive.END


def _items(folder: Path, above: list[str], warnings: dict[str, str]) -> Iterator[Item]:
    """Yields the items to copy from a folder and all below it.

    Only links at the top are followed, since that is how people keep a folder among their dot files.
    """
    for path in sorted(folder.iterdir()):
        if why_not_copied(steps := [*above, path.name]):
            continue
        status = path.lstat() if above or not path.exists() else path.stat()
        item = Item(steps, tarfile.REGTYPE, status.st_mode, status.st_mtime)
        if stat.S_ISREG(status.st_mode):
            yield item._replace(size=status.st_size, open=partial(io.FileIO, path))
        elif stat.S_ISDIR(status.st_mode) and path.resolve() not in folder.resolve().parents:
            yield item._replace(kind=tarfile.DIRTYPE)
            yield from _items(path, steps, warnings)
        elif path.is_symlink():
            link = os.readlink(path)
            if os.path.normpath(os.path.join(*above, link)).startswith(("/", "..")):
                warnings["/".join(steps)] = f"is a link to {link}, which was not copied"
            else:
                yield item._replace(kind=tarfile.SYMTYPE, link=link)


def _require_at_rest(home: Path) -> None:
    """Refuses a home in which a process has a database open.

    SQLite writes beside a database that it opens, so each is copied as a plain file, with its log.
    """
    for pid, names in existing.open_in(home).items():
        if databases := [name for name in names if name.endswith(".db")]:
            raise Refused(f"the process {pid} has {home}/{databases[0]} open. End that Hermes first.")


def require_ready(user: str, path: str) -> None:
    _require_at_rest(existing.enter(user, path))


def send(user: str, path: str) -> None:
    home, warnings = existing.enter(user, path), dict[str, str]()

    def databases() -> list[tuple[Path, int]]:
        return sorted((each, each.stat().st_mtime_ns) for each in home.glob("*.db*"))

    before = databases()
    _require_at_rest(home)
    sys.stdout.buffer.writelines(as_backup(_items(home, [], warnings), warnings))
    if databases() != before:
        raise Refused(f"Hermes wrote to {home} while it was copied. End that Hermes first.")


def _unpack(top: int, account: str | None) -> list[str]:
    reader, skipped = archive.Reader(chunks_of(sys.stdin.buffer)), [""]
    roots, warnings = roots_folders(top, account), []
    with folder_at(top, [_STAGED], make=True) as staged:
        unpacker = Unpacker(staged, account, "own")
        for entry in reader:
            if entry.steps[: len(skipped)] == skipped:
                continue
            if entry.steps[0] in roots or why_not_copied(entry.steps):
                skipped = entry.steps
                warnings.append(f"{'/'.join(skipped)} was not copied, since hermes-stacks manages it here.")
            else:
                unpacker.add(entry)
        unpacker.leave()
    return warnings + [f"{path} {text}." for path, text in reader.notes[_PART]["warnings"].items()]


def _put_in_place(home: Path, account: str | None) -> dict[str, list[str]]:
    aside = home / f"{ASIDE}{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    try:
        remove_tree(home / _STAGED)
        with opened_part(_PART, str(home)) as top:
            try:
                warnings = _unpack(top, account)
                swapping.forward(top, swapping.plan(_PART, home, top, _STAGED), _STAGED, aside.name)
            finally:
                remove_tree(home / _STAGED)
        for path in found_in(aside, CREDENTIALS):  # of an earlier attempt, where `destroy` would miss them
            remove_tree(path)
    except (OSError, Refused, *archive.READ_ERRORS) as error:
        return {"failure": [str(error)]}
    return {"warnings": warnings + [f"What was in the way is now in {aside}."] * aside.exists()}


def receive(home: str, account: str | None) -> list[str]:
    """Unpacks the copy from standard input into the home, and returns warnings.

    Nothing runs on the home until `record` is called, and an update before that copies anew.
    """
    work = partial(_put_in_place, Path(home), account)
    done = users.as_user(pwd.getpwnam(account).pw_uid, work) if account else work()
    if "failure" in done:
        raise Refused(f"the copy could not be put in place: {done['failure'][0]}")
    return list(done["warnings"])


def record(policy: str) -> None:
    """Marks the copy as done. The mark outlives `destroy`, as the memory does."""
    files.write_together({Path(policy, _DONE): ("", 0o600)})


def is_done(policy: str) -> bool:
    return Path(policy, _DONE).exists()
