"""Saves a snapshot of the stack, checks it, and prunes. The stack's timer runs this as root."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.backup.archive import END, Damaged, Reader, beginning
from hermes_stacks.host_agent.backup.packing import MAY_NOT_OPEN, folders_of, pack
from hermes_stacks.host_agent.backup.repository import CHECKED, UNCHECKED, Repository
from hermes_stacks.host_agent.backup.tar_stream import chunks_of
from hermes_stacks.host_agent.move import marks

_SAMPLES = 30  # so many runs download each byte of the repository once


def _pack_target(write: Callable[[bytes], object], policy: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Writes the workspace of an SSH target, and returns its notes.

    It goes by way of the agent's own login, so that the target never has the repository's secrets.
    """
    target = settings["target"]
    agent = bootstrap.without_bytecode(running_archive().read_bytes())
    loader = bootstrap.loader_arguments(agent, "", "host_agent.backup.scheduled_backup")
    there = shlex.join(["python3", "-IS", *loader, target["workspace"], target["tmp"]])
    command = ["runuser", "-u", settings["account"], "--", f"{policy}/enter", "ssh", target["alias"], there]
    process: Any = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
    bootstrap.hand_over(agent, process.stdin, process.stdout)

    def as_a_backup() -> Iterator[bytes]:
        yield beginning(settings["stack"], ["workspace"])
        for chunk in chunks_of(process.stdout):
            write(chunk)
            yield chunk
        yield END

    notes = {}
    with process, contextlib.suppress(Damaged):
        notes = Reader(as_a_backup()).checked().notes
    if process.returncode or not notes:
        raise OSError("the workspace could not be read on the SSH target")
    return notes


def _upload(policy: str, repository: Repository, tags: str) -> dict[str, Any]:
    """Makes a snapshot, and returns the notes of its parts."""
    settings, folders = repository.settings, folders_of(repository.settings)
    with repository.saving(tags) as write:
        write(beginning(settings["stack"], [*folders, *(["workspace"] * ("target" in settings))]))
        notes = pack(write, policy, folders, settings["account"], settings["state"], settings["ids"])
        notes |= _pack_target(write, policy, settings) if "target" in settings else {}
        write(END)
    return notes


def _save(policy: str, repository: Repository, scheduled: bool) -> None:
    settings, began = repository.settings, time.time()
    # Only its own are ever pruned: the empty agent on a new host must not push out the old host's.
    since = json.loads(Path(policy, "claim.json").read_bytes())["since"]
    own = f"stack={settings['stack']},since={int(since)}"
    # A snapshot's id changes with its tags, and its time may be wrong.
    this_run = f"run={os.urandom(6).hex()}"
    repository.open(create=not scheduled)
    # restic takes the end of its input for the end of the backup, so only a tag says which are whole.
    if cut_short := [each["id"] for each in repository.snapshots(f"{UNCHECKED},{own}")]:
        repository.run_locked("forget", *cut_short)
    notes = repository.when_unlocked(lambda: _upload(policy, repository, f"{UNCHECKED},{own},{this_run}"))
    (made,) = (each["id"] for each in repository.snapshots(this_run))
    sample = repository.last_run().get("sample", 0) % _SAMPLES + 1
    repository.run_locked("check", "--with-cache", f"--read-data-subset={sample}/{_SAMPLES}")
    repository.require_readable(made)
    repository.run_locked("tag", "--add", CHECKED, "--remove", UNCHECKED, made)
    listed = repository.snapshots(f"{CHECKED},{own}")
    (place,) = (index for index, each in enumerate(listed) if this_run in each["tags"])
    later = len(listed) - place - 1
    repository.remember(saved_at=began, snapshot=listed[place]["id"], notes=notes, sample=sample, later=later)
    for path, warning in notes["memory"]["warnings"].items():
        if warning.startswith(MAY_NOT_OPEN):  # so this snapshot must not push out a good one
            raise OSError(f"a snapshot was made, but none was pruned, since {path!a} {warning}")
    if scheduled:
        # restic counts from the latest date, so those that are dated later would use up what is kept.
        keep = [f"--keep-{period}={int(count) + later}" for period, count in settings["keep"].items()]
        keep += [f"--keep-tag={this_run}", "--group-by=paths", f"--tag={CHECKED},{own}"]
        repository.run_locked("forget", "--quiet", "--prune", *keep)
    repository.remember(failure="")


def save_snapshot(policy: str, *, scheduled: bool) -> dict[str, Any]:
    """Saves and checks a snapshot, and returns the record of the run.

    Only a scheduled run prunes: today's good snapshot must not give way to one that is made by hand.
    """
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


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("hermes-stacks: the backup was stopped"))
    try:
        if sys.argv[1:]:  # on an SSH target
            pack(sys.stdout.buffer.write, os.devnull, {"workspace": sys.argv[1]}, None, sys.argv[2], "own")
        elif marks.hold_of(os.path.dirname(sys.argv[0])):
            print("Saved nothing: the stack is moving, and the other host has its data.")
        else:
            saved = save_snapshot(os.path.dirname(sys.argv[0]), scheduled=True)
            print("Saved snapshot", saved["snapshot"][:8])
    except OSError as error:
        sys.exit(f"hermes-stacks: the backup failed: {error}")
