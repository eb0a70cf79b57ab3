"""A restore that is under way. As with an update, the host takes it back unless it is committed.

It is unpacked beside the live files while the agent works. Only the renaming needs the agent stopped.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.backup import swapping
from hermes_stacks.host_agent.backup.archive import DAMAGED, READ_ERRORS, Damaged, Entry, Reader
from hermes_stacks.host_agent.backup.backup_names import HALF_RESTORED, RESTORE_JOURNAL, RESTORED, IdKind
from hermes_stacks.host_agent.backup.home_contents import ASIDE, STAGED, roots_folders, why_left_out
from hermes_stacks.host_agent.backup.packing import opened_part, path_of
from hermes_stacks.host_agent.backup.repository import Repository
from hermes_stacks.host_agent.backup.unpacking import Unpacker, folder_at
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, locks, processes
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.update import agent_files, running, transaction


@dataclass
class _Restore:
    name: str
    """The restore's time, and what tells it from any other."""
    account: str | None
    folders: dict[str, str]
    """The folder of each part that is on this host."""
    unpacked: list[str] = field(default_factory=list)
    stopped_gateway: bool = False

    @property
    def staged(self) -> str:
        return STAGED + self.name

    @property
    def aside(self) -> str:
        return ASIDE + self.name

    def save(self, policy: str) -> None:
        files.write_json(Path(policy, RESTORE_JOURNAL), asdict(self))


def sync(folders: dict[str, str]) -> None:
    for part, folder in folders.items():
        place = path_of(part, folder)
        if place.exists() and (done := processes.run(["sync", "-f", str(place)])).returncode:
            raise Refused(f"{place} could not be written to its disk: {done.stderr.strip()}")


@contextlib.contextmanager
def _step(policy: str, name: str) -> Iterator[_Restore]:
    with locks.locked(Path(policy, locks.STEP)):
        if (journal := files.read_json(Path(policy, RESTORE_JOURNAL)) or {}).get("name") != name:
            raise Refused("this restore went silent for so long that the host took it back. Run it again.")
        yield _Restore(**journal)


def begin(policy: str, name: str, account: str | None, folders: dict[str, str]) -> None:
    for folder in folders.values() if account else ():
        files.require_safe_parents(folder, account or "")
    transaction.make_folder(policy, account)
    _Restore(name, account, folders).save(policy)


def sent() -> Iterator[bytes]:
    """Yields standard input, and gives up on an operator who has gone silent."""

    def give_up(*_: object) -> None:
        raise Refused("the data stopped arriving")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(locks.SILENT_SECONDS)
    for chunk in iter(sys.stdin.buffer.read1, b""):  # type: ignore[union-attr]
        signal.alarm(0)
        yield chunk
        signal.alarm(locks.SILENT_SECONDS)
    signal.alarm(0)


def _fetched(policy: str, snapshot: str) -> Iterator[bytes]:
    for chunk in Repository(policy).read(snapshot):
        if select.select([0], [], [], 0)[0]:  # the operator has closed our input
            raise Refused("the restore was called off")
        yield chunk


def _stage_part(restore: _Restore, part: str, entries: Iterator[Entry], ids: IdKind) -> list[str]:
    """Unpacks one part into a staging folder beside the live files, and returns warnings."""
    folder, refused = restore.folders[part], []
    with (
        opened_part("memory", folder) as top,
        folder_at(top, [part] * (part == "sandboxes"), make=True) as top,
    ):
        roots = [*roots_folders(top, restore.account), "sandboxes"] if part == "memory" else []
        os.mkdir(restore.staged, 0o700, dir_fd=top)
        with folder_at(top, [restore.staged]) as staged:
            unpacker, skipped = Unpacker(staged, restore.account, ids), [""]
            for entry in entries:
                if entry.steps[: len(skipped)] == skipped:
                    continue
                if entry.steps[0] in roots or why_left_out(part, entry.steps):
                    refused += [] if entry.steps[0].startswith(ASIDE) else ["/".join(entry.steps)]
                    skipped = entry.steps
                    continue
                try:
                    unpacker.add(entry)
                except (*READ_ERRORS, ValueError, OverflowError, FileExistsError):
                    raise Damaged(DAMAGED) from None
            unpacker.leave()
    warnings = [
        f"{part}/{path} was not restored, since hermes-stacks manages it here." for path in refused[:20]
    ]
    if unpacker.lost_owners:
        warnings.append(
            f"{unpacker.lost_owners} files of the {part} had another owner, and are now the account's."
        )
    return warnings


def stage(policy: str, name: str, snapshot: str | None, ids: IdKind) -> dict[str, Any]:
    """Unpacks a snapshot, or the backup on standard input. Returns its `parts`, and `warnings`."""
    with _step(policy, name) as restore:
        reader, warnings = Reader(_fetched(policy, snapshot) if snapshot else sent()), []
        try:
            for part, entries in groupby(reader, lambda entry: entry.part):
                if part in restore.folders:
                    warnings += _stage_part(restore, part, entries, ids)
                    restore.unpacked.append(part)
        except Damaged as error:
            raise Refused(f"the backup {error}.") from None
        except OSError as error:
            raise Refused(f"the backup could not be unpacked: {error.strerror or error}.") from None
        sync(restore.folders)
        restore.save(policy)
        for part in restore.folders.keys() & reader.notes.keys():
            saved = list(reader.notes[part].get("warnings", {}).items())[:20]
            warnings += [f"In the backup, {part}/{path} {text}." for path, text in saved]
        return {"parts": list(reader.notes), "warnings": warnings}


def _staged_parts(restore: _Restore) -> Iterator[tuple[str, Path, int]]:
    for part, folder in restore.folders.items():
        if os.path.lexists((place := path_of(part, folder)) / restore.staged):
            with opened_part(part, folder) as top:
                yield part, place, top


def swap(policy: str, name: str, ports: list[int]) -> list[str]:
    """Stops the agent and puts the staged files in place. Returns the folders with what they replaced."""
    with _step(policy, name) as restore:

        def planned() -> dict[str, swapping.Moves]:
            moves = {at[0]: swapping.plan(*at, restore.staged) for at in _staged_parts(restore)}
            if set(moves) != set(restore.unpacked):
                raise Refused("something took away the files that the restore had unpacked. Run it again.")
            return moves

        planned()  # it may refuse, and the agent need not stop for that
        if home := restore.folders.get("memory"):
            if restore.account and running.gateway_state(policy) in ("active", "activating"):
                running.wait_until_idle(policy, home, ports)
                restore.stopped_gateway = True
                restore.save(policy)
            running.stop_gateway(policy)
            # They would go on writing, and keep the old folders mounted.
            if reason := running.reset_sandboxes(policy, restore.account):
                raise Refused(f"the stack's sandboxes could not be removed: {reason}. Run `up` first.")
        moves = planned()
        files.write_together({Path(policy, HALF_RESTORED): (json.dumps(moves), 0o600)})
        Path(policy, RESTORED).touch(0o600)
        for part, _, top in _staged_parts(restore):
            swapping.forward(top, moves[part], restore.staged, restore.aside)
        if home:  # the backup may have an earlier persona, skills and jobs of the stack's
            agent_files.put_in_place(policy, home, restore.account)
        sync(restore.folders)
        asides = (path_of(part, folder) / restore.aside for part, folder in restore.folders.items())
        return [str(aside) for aside in asides if aside.exists()]


def start(policy: str, name: str) -> str:
    """Starts the gateway on the restored files, and raises if that fails.

    If it was down before the restore, the failure is returned instead, and the restore stands.
    """
    with _step(policy, name) as restore:
        try:
            running.start_gateway(policy, restore.folders["memory"])
        except Refused as error:
            if restore.stopped_gateway:
                raise Refused(f"with the restored files, {error}") from None
            return str(error)
        return ""


def _end(policy: str, restore: _Restore) -> None:
    Path(policy, HALF_RESTORED).unlink(missing_ok=True)  # the moment at which it is decided
    files.sync(Path(policy))
    for _, place, top in _staged_parts(restore):
        remove_tree(place / restore.staged, parent=top)


def commit(policy: str, name: str) -> None:
    with _step(policy, name) as restore:
        _end(policy, restore)
        Path(policy, RESTORE_JOURNAL).unlink()


def take_back(policy: str, *, in_unit: bool = False, restart: bool = True) -> None:
    """Undoes the restore that is under way. The caller must hold the step lock."""
    restore = _Restore(**files.read_json(Path(policy, RESTORE_JOURNAL)))
    if Path(policy, HALF_RESTORED).exists():
        if not in_unit:
            running.stop_gateway(policy)
        running.reset_sandboxes(policy, restore.account)
        for part, moves in json.loads(Path(policy, HALF_RESTORED).read_bytes()).items():
            with opened_part(part, restore.folders[part]) as top:
                swapping.back(top, moves, restore.staged, restore.aside)
        sync(restore.folders)
    _end(policy, restore)
    if restore.stopped_gateway and restart and not in_unit and running.gateway_state(policy) != "active":
        with contextlib.suppress(Refused):  # the operator is told how it stands
            running.start_gateway(policy, restore.folders["memory"])
    Path(policy, RESTORE_JOURNAL).unlink()
