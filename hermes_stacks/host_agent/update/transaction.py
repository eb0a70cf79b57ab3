"""An update that is under way. The host keeps what it takes to undo it, and does so unless it is committed.

Three things can start the undoing: the operator's side after a failure, `hold` when the operator is gone,
and the gateway's unit after a power cut.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, locks
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.update import (
    agent_files,
    claims,
    cleanup,
    databases,
    generations,
    home,
    own_archive,
    running,
    seals,
)


@dataclass
class _Undo:
    trial: str
    """Tells this update from any other."""
    owner: str
    account: str | None
    home: str
    generation: int | None
    goes_back: bool
    """Otherwise a failure leaves the stack stopped."""
    was_running: bool
    reloads: dict[str, list[list[str]]]
    """For each file of a role, the commands that make it count."""
    before: dict[str, Any]
    """Each file as it was, or None."""
    staged: dict[str, int] = field(default_factory=dict)
    """The mode of each new file, by the path that it is meant for."""
    stopped: bool = False
    reset: bool = False
    needs_ansible: bool = False
    """Whether the host has changed in a way that files alone do not take back."""
    saved_version: str = ""


def _folder(policy: str) -> Path:
    return Path(policy, generations.TRIAL)


def _write(policy: str, undo: _Undo) -> None:
    files.write_json(_folder(policy) / "undo.json", asdict(undo))


@contextlib.contextmanager
def _step(policy: str, trial: str | None = None) -> Iterator[Any]:
    """A step can outlive the operator who began it, so the undoing waits for it."""
    with locks.locked(Path(policy, locks.STEP)):
        undo = files.read_json(_folder(policy) / "undo.json")
        if trial and (not undo or undo["trial"] != trial):
            raise Refused("this update went silent for so long that the host took it back. Run it again.")
        yield _Undo(**undo) if undo else None


def _as_it_is(path: str) -> dict[str, str] | None:
    return home.read([path]).get(path)


def make_folder(policy: str, account: str | None) -> None:
    """Makes the folder of an update or a restore, with the script that takes it back after a power cut."""
    archive = own_archive.install(policy, account)
    _folder(policy).mkdir(0o700)
    script = bootstrap.script(sys.executable, f"../{archive}", "host_agent.update.recovery")
    files.write_together({_folder(policy) / "settle": (script, 0o700)})


def begin(policy: str, plan: dict[str, Any]) -> list[str]:
    """Writes the journal, and returns warnings. `plan` has the fields that only the operator knows."""
    warnings = home.put_in_order(policy, plan["home"], plan["owner"], plan["account"])
    paths = [f"{plan['home']}/config.yaml", f"{plan['home']}/.env", *home.policy_files(policy)]
    before = {path: _as_it_is(path) for path in (*plan["reloads"], *paths, f"{policy}/{running.STAMP}")}
    make_folder(policy, plan["account"])
    (_folder(policy) / "files").mkdir()
    _write(policy, _Undo(generation=generations.current(policy), before=before, **plan))
    files.sync(Path(policy))
    return warnings


def stage(policy: str, trial: str, wanted: dict[str, Any]) -> list[list[str]]:
    """Writes the new files beside the live ones. Returns the copy and the place of each that differs."""
    with _step(policy, trial) as undo:
        home.require_ours(undo.home, undo.owner, undo.account)
        if undo.account:
            seals.seal(policy, undo.home)  # a role may have put a plugin there
        own_archive.install(policy, undo.account)  # the account may be new
        copies = {path: _folder(policy) / "files" / Path(path).name for path in wanted}
        files.write_together({copies[path]: tuple(wanted[path]) for path in wanted}, undo.account)
        cleanup.note_image(policy, _staged_text(policy, generations.IMAGE_ID))
        undo.staged = {path: mode for path, (_, mode) in wanted.items()}
        undo.before = dict.fromkeys(wanted) | undo.before
        _write(policy, undo)
        for path in (Path(path) for path in wanted if not os.path.lexists(path)):
            if undo.was_running and path.parent == Path(policy):
                path.touch(0o600)  # for the rehearsal to mount its copy on
        return [[str(copy), path] for path, copy in copies.items() if _as_it_is(str(copy)) != _as_it_is(path)]


def _stop(policy: str, undo: _Undo, *, reset: bool) -> None:
    undo.stopped, undo.reset = True, undo.reset or reset
    _write(policy, undo)
    # Under the old files, which know the old engine. They may be the very thing that is broken.
    running.withdraw(policy, undo.account, reset="attempt" if reset else "no")


def stop_for_roles(policy: str, trial: str, reset: bool) -> None:
    with _step(policy, trial) as undo:
        undo.needs_ansible = True
        _stop(policy, undo, reset=reset)


def _staged_text(policy: str, path: str) -> str:
    return files.read_text(_folder(policy) / "files" / Path(path).name) or ""


def _start(policy: str, undo: _Undo, stamped: list[str], platforms: list[str] | None) -> None:
    sources = {path: _folder(policy) / "files" / Path(path).name for path in stamped}
    archive = Path(policy, own_archive.install(policy, undo.account))
    proven = running.fingerprint(sources | {str(archive): archive})
    running.stamp(policy, undo.account, stamped, proven)
    if platforms is not None:
        running.start_gateway(policy, undo.home, platforms)


def switch(policy: str, trial: str, reset: bool, versions: list[str], then_start: list[Any] | None) -> None:
    """Puts the staged files in place. `versions` are those whose databases to save, and then to put back.

    After a rehearsal, `then_start` has the arguments of `start`, so that no round trip prolongs the gap.
    """
    with _step(policy, trial) as undo:
        _stop(policy, undo, reset=reset)
        if versions:
            databases.save(undo.home, undo.account, versions[0])
            undo.saved_version = versions[0]
            _write(policy, undo)
        for version in versions[1:]:
            databases.restore(undo.home, undo.account, version)
        home.require_ours(undo.home, undo.owner, undo.account)
        staged = {Path(path): (_staged_text(policy, path), mode) for path, mode in undo.staged.items()}
        with seals.lifted(policy, undo.home, undo.account):
            files.write_together(staged, undo.account)
        for path in set(home.policy_files(policy)) - set(undo.staged):
            Path(path).unlink()
        agent_files.put_in_place(policy, undo.home, undo.account)
        if reset:
            running.withdraw(policy, undo.account, reset="required")
        if then_start:
            _start(policy, undo, *then_start)


def start(policy: str, trial: str, stamped: list[str], platforms: list[str] | None) -> None:
    """Stamps the files as proven. With `platforms`, starts the gateway and waits for those to connect."""
    with _step(policy, trial) as undo:
        _start(policy, undo, stamped, platforms)


def commit(policy: str, trial: str, made: dict[str, Any]) -> None:
    with _step(policy, trial):
        generations.add(policy, made, _folder(policy) / "files", claims.record_at(policy))
        generations.make_current(policy, made["number"])
        _end(policy)


def is_committed(policy: str, made: dict[str, Any]) -> bool:
    """Answers an operator to whom `commit` did not."""
    with _step(policy) as undo:
        return not undo and generations.current_record(policy) == made


def _end(policy: str) -> None:
    if _folder(policy).exists():
        (_folder(policy) / "undo.json").unlink(missing_ok=True)  # the moment at which it is decided
        files.sync(_folder(policy))
        remove_tree(_folder(policy) / "files")  # before `settle`, which finishes this after a power cut
        remove_tree(_folder(policy))


def _put_back(path: str, before: dict[str, str] | None, account: str | None) -> None:
    files.remove_staged(Path(path))
    if not before:
        return files.remove_file(Path(path))
    group, mode = before["ownership"].partition(":")[2].split()
    owner = account and (account if group == account else "root")
    return files.write_together({Path(path): (before["text"], int(mode, 8))}, owner)


def _go_back(policy: str, undo: _Undo, *, in_unit: bool) -> None:
    stamp = f"{policy}/{running.STAMP}"
    if undo.stopped:
        Path(stamp).unlink(missing_ok=True)
        if not in_unit:
            running.stop_gateway(policy)
    if undo.reset:
        running.reset_sandboxes(policy, undo.account)
    if undo.saved_version:
        databases.restore(undo.home, undo.account, undo.saved_version)
    # Until the switch, the home's files are not ours to put back: your own Hermes may have changed them.
    ours = {
        path: was for path, was in undo.before.items() if undo.stopped or Path(path).parent != Path(undo.home)
    }
    changed = [path for path, before in ours.items() if path != stamp and _as_it_is(path) != before]
    with seals.lifted(policy, undo.home, undo.account):
        for path in changed:
            _put_back(path, undo.before[path], undo.account)
    if undo.stopped:
        with contextlib.suppress(Refused, KeyError):  # which is drift, and no reason to stay down
            agent_files.put_in_place(policy, undo.home, undo.account)
    running.reload([undo.reloads[path] for path in changed if path in undo.reloads])
    generations.make_current(policy, undo.generation)
    if undo.stopped and not undo.needs_ansible:
        _put_back(stamp, undo.before[stamp], undo.account)
    if undo.was_running and not in_unit and running.gateway_state(policy) != "active":
        with contextlib.suppress(Refused):  # the operator is told how it stands
            running.start_gateway(policy, undo.home)


def roll_back(policy: str, roles_are_back: bool = False, in_unit: bool = False) -> None:
    """Takes back the update or the restore that is under way, if there is one."""
    with _step(policy) as undo:
        home.take_back_restore(policy, in_unit=in_unit)
        if undo and undo.goes_back:
            undo.needs_ansible &= not roles_are_back
            _go_back(policy, undo, in_unit=in_unit)
        elif undo and in_unit:
            Path(policy, running.STAMP).unlink(missing_ok=True)
        elif undo:
            running.withdraw(policy, undo.account)
        _end(policy)


def hold(policy: str) -> None:
    """Lasts as long as the operator's update, and outlives an operator who is killed."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.setpgid(0, 0)
    with locks.locked(Path(policy, locks.UPDATE), announce=True):
        roll_back(policy)
        locks.until_released()
        roll_back(policy)
