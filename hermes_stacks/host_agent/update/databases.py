"""Saves and restores Hermes's databases by version, since a later version migrates them for good."""

from __future__ import annotations

import contextlib
import pwd
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.system.users import as_user

FOLDER = ".saved-databases"


def _databases(folder: Path) -> list[Path]:
    found = [path.relative_to(folder) for pattern in ("*.db", "*/*.db") for path in folder.glob(pattern)]
    return [name for name in found if not str(name).startswith(".") and (folder / name).is_file()]


def _copy(source: Path, target: Path) -> None:
    """Copies a database through SQLite, which gives a whole copy even while a `chat` writes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        live, copy = sqlite3.connect(source, timeout=60), sqlite3.connect(target)
        with contextlib.closing(live), contextlib.closing(copy):
            live.backup(copy)
    except sqlite3.Error as error:
        raise OSError(f"{source}: {error}") from None
    shutil.copymode(source, target)


def _save(home: Path, saved: Path) -> None:
    draft = saved.with_name("draft")
    remove_tree(draft)
    saved.parent.mkdir(mode=0o700, exist_ok=True)
    draft.mkdir()
    for name in _databases(home):
        _copy(home / name, draft / name)
    remove_tree(saved)
    draft.rename(saved)
    files.sync(saved.parent)


def _restore(home: Path, saved: Path) -> None:
    if not (names := _databases(saved)):
        return
    aside = Path(tempfile.mkdtemp(dir=saved.parent, prefix=time.strftime("replaced-%Y%m%d-", time.gmtime())))
    for name in names:
        (aside / name).parent.mkdir(exist_ok=True)
        for ending in ("", "-wal", "-shm", "-journal"):
            with contextlib.suppress(FileNotFoundError):
                (home / f"{name}{ending}").rename(aside / f"{name}{ending}")
        _copy(saved / name, home / name)


def _as_account(work: Callable[[Path, Path], None], home: str, account: str | None, version: str) -> str:
    """Runs the work as the account, and returns what went wrong. It can plant links, so root keeps out."""

    def attempt() -> str:
        try:
            work(Path(home), Path(home, FOLDER, version))
        except OSError as error:
            return str(error)
        return ""

    return str(as_user(pwd.getpwnam(account).pw_uid, attempt)) if account else attempt()


def save(home: str, account: str | None, version: str) -> None:
    if reason := _as_account(_save, home, account, version):
        raise Refused(f"the databases of Hermes {version} could not be saved, so it stays: {reason}")


def restore(home: str, account: str | None, version: str) -> None:
    """Puts back the databases saved for that version. What they replace is moved aside, never deleted."""
    if reason := _as_account(_restore, home, account, version):
        raise Refused(f"the databases of Hermes {version} could not be put back: {reason}")
