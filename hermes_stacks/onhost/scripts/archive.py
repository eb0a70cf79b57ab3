"""Runs on the host as the stack's account, so that no link or archive entry can mislead root.

pack-memory HOME SCRATCH writes an archive to stdout; unpack FOLDER reads one from stdin. Python 3.9.
"""

import contextlib
import os
import sqlite3
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A list of what is wanted, since any other file of the home may hold a credential.
MEMORY = ("SOUL.md", "memories", "skills", "sessions", "cron")
DATABASES = ("state.db", "kanban.db")


def pack_memory(home: Path, scratch: str) -> int:
    with tempfile.TemporaryDirectory(dir=scratch) as copies:
        for name in (name for name in DATABASES if (home / name).is_file()):
            # SQLite's own backup is consistent while the gateway writes.
            live, copy = sqlite3.connect(home / name, timeout=60), sqlite3.connect(Path(copies) / name)
            with contextlib.closing(live), contextlib.closing(copy):
                live.backup(copy)
        present = [f"./{name}" for name in MEMORY if os.path.lexists(home / name)]
        return subprocess.call(
            ["tar", "-czf", "-", "-C", copies, ".", *(["-C", str(home), *present] if present else [])]
        )


def _move(source: Path, target: Path) -> None:
    """A folder can change its parent only while it is writable."""
    mode = source.lstat().st_mode
    if read_only := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
        source.chmod(mode | stat.S_IWUSR)
    source.rename(target)
    if read_only:
        target.chmod(mode)


def unpack(folder: Path) -> int:
    """What would be overwritten is moved aside, and the folder that holds it is printed."""
    aside = folder / f".before-restore-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    with tempfile.TemporaryDirectory(dir=folder, prefix=".restoring-") as staged:
        if subprocess.call(["tar", "-xzpf", "-", "--no-same-owner", "-C", staged]):
            return 2
        for name in os.listdir(staged):
            for old in (name, *(name + ending for ending in ("-wal", "-shm") if name in DATABASES)):
                if os.path.lexists(folder / old):
                    aside.mkdir(exist_ok=True)
                    _move(folder / old, aside / old)
            _move(Path(staged, name), folder / name)
    print(aside if aside.exists() else "")
    return 0


if __name__ == "__main__":
    action, place = sys.argv[1], Path(sys.argv[2])
    try:
        sys.exit(pack_memory(place, sys.argv[3]) if action == "pack-memory" else unpack(place))
    except (OSError, sqlite3.Error) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
