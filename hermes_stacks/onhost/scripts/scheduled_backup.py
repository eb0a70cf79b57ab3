"""Saves a snapshot of the stack, reads it back, and prunes. The stack's timer runs this as root."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .archive import END, Damaged, Reader, beginning, chunks_of
from .backup_names import SCRIPT
from .packing import MAY_NOT_OPEN, folders_of, pack
from .repository import CHECKED, UNCHECKED, Repository


def _pack_target(write: Callable[[bytes], object], policy: str, settings: dict[str, Any]) -> None:
    """By way of the agent's own login, so that the target never has the repository's secrets."""
    target = settings["target"]
    there = shlex.join(["python3", "-IS", "-", target["workspace"], target["tmp"]])
    command = ["runuser", "-u", settings["account"], "--", f"{policy}/enter", "ssh", target["alias"], there]
    with open(f"{policy}/{SCRIPT}", "rb") as source:
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, start_new_session=True)
    with process:
        for chunk in chunks_of(process.stdout):
            write(chunk)
    if process.returncode:
        raise OSError("the workspace could not be read on the SSH target")


def _save(policy: str, repository: Repository, scheduled: bool) -> None:
    settings, folders, began = repository.settings, folders_of(repository.settings), time.time()
    # Only its own are ever pruned: the empty agent on a new host must not push out the old host's.
    since = json.loads(Path(policy, "claim.json").read_bytes())["since"]
    own = f"stack={settings['stack']},since={int(since)}"
    repository.open(create=not scheduled)
    repository.run("unlock")  # only the locks of processes that are gone
    # restic takes the end of its input for the end of the backup, so only a tag says which are whole.
    if cut_short := [each["id"] for each in repository.snapshots(f"{UNCHECKED},{own}")]:
        repository.run("forget", *cut_short)
    with repository.saving(f"{UNCHECKED},{own}") as write:
        write(beginning(settings["stack"], [*folders, *(["workspace"] * ("target" in settings))]))
        pack(write, policy, folders, settings["account"], settings["state"], settings["ids"])
        if "target" in settings:
            _pack_target(write, policy, settings)
        write(END)
    made = repository.snapshots(f"{UNCHECKED},{own}")[-1]["id"]
    try:
        notes = Reader(repository.read(made)).checked().notes
    except Damaged:
        raise OSError("the new snapshot could not be read back") from None
    repository.run("tag", "--add", CHECKED, "--remove", UNCHECKED, made)
    snapshot = repository.snapshots(f"{CHECKED},{own}")[-1]["id"]  # a new tag makes a new id
    repository.remember(saved_at=began, snapshot=snapshot, notes=notes)
    for path, warning in notes["memory"]["warnings"].items():
        if warning.startswith(MAY_NOT_OPEN):  # so this snapshot must not push out a good one
            raise OSError(f"a snapshot was made, but none was pruned, since {path!a} {warning}")
    if scheduled:
        keep = [f"--keep-{period}={count}" for period, count in settings["keep"].items()]
        repository.run("forget", "--quiet", "--prune", "--group-by=paths", f"--tag={CHECKED},{own}", *keep)
    repository.remember(failure="")


def save_snapshot(policy: str, *, scheduled: bool) -> dict[str, Any]:
    """Only a scheduled run prunes: today's good snapshot must not give way to one that is made by hand."""
    repository = Repository(policy)
    name = hashlib.sha256(repository.address.encode()).hexdigest()[:16]
    lock = os.open(f"/run/hermes-stacks.backup-{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)  # stacks may share a repository, and pruning needs it alone
    try:
        _save(policy, repository, scheduled)
    except OSError as error:
        repository.remember(failure=str(error))
        raise
    return repository.last_run()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("hermes-stacks: the backup was stopped"))
    try:
        if sys.argv[0] == "-":  # on an SSH target
            pack(sys.stdout.buffer.write, os.devnull, {"workspace": sys.argv[1]}, None, sys.argv[2], "own")
        else:
            print(
                "Saved snapshot", save_snapshot(os.path.dirname(sys.argv[0]), scheduled=True)["snapshot"][:8]
            )
    except OSError as error:
        sys.exit(f"hermes-stacks: the backup failed: {error}")
