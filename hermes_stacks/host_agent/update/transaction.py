"""An update that is under way. The host keeps what it takes to undo it, and does so unless it is committed.

Three things can start the undoing: the operator's side after a failure, `hold` when the operator is gone,
and the gateway's unit after a power cut.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.move import marks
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
    services,
)


@dataclass
class _Journal:
    trial: str
    """The id that tells this update from any other. Released journals have this name for it."""
    owner: str
    account: str | None
    home: str
    generation: int | None
    goes_back: bool
    """Whether a failure is rolled back. Otherwise it leaves the stack stopped."""
    was_running: bool
    reloads: dict[str, list[list[str]]]
    """For each file of a role, the commands that make a change of it take effect."""
    before: dict[str, Any]
    """Each file as it was, or None."""
    staged: dict[str, int] = field(default_factory=dict)
    """The mode of each new file, by the path that it is meant for."""
    stopped: bool = False
    reset: bool = False
    needs_ansible: bool = False
    """Whether the host has changed in a way that files alone do not take back."""
    saved_version: str = ""
    services: list[Any] = field(default_factory=list)
    """The services of the new generation."""
    renewed: list[str] = field(default_factory=list)
    """The policy files and units of the services that were renewed ahead of the switch."""


def _folder(policy: str) -> Path:
    return Path(policy, generations.TRANSACTION)


def _write(policy: str, journal: _Journal) -> None:
    files.write_json(_folder(policy) / "undo.json", asdict(journal))


@contextlib.contextmanager
def _step(policy: str, transaction_id: str | None = None) -> Iterator[Any]:
    """Holds the step lock, and yields the journal, or None. Refuses an update that was taken back.

    A step can outlive the operator who began it, so the undoing waits for it.
    """
    with locks.locked(Path(policy, locks.STEP)):
        journal = files.read_json(_folder(policy) / "undo.json")
        if transaction_id and (not journal or journal["trial"] != transaction_id):
            raise Refused("this update went silent for so long that the host took it back. Run it again.")
        yield _Journal(**journal) if journal else None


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
    _write(policy, _Journal(generation=generations.current(policy), before=before, **plan))
    files.sync(Path(policy))
    return warnings


def stage(policy: str, transaction_id: str, wanted: dict[str, Any]) -> list[list[str]]:
    """Writes the new files beside the live ones. Returns the copy and the place of each that differs."""
    with _step(policy, transaction_id) as journal:
        home.require_ours(journal.home, journal.owner, journal.account)
        if journal.account:
            seals.seal(policy, journal.home)  # a role may have put a plugin there
        own_archive.install(policy, journal.account)  # the account may be new
        copies = {path: _folder(policy) / "files" / Path(path).name for path in wanted}
        files.write_together({copies[path]: tuple(wanted[path]) for path in wanted}, journal.account)
        cleanup.note_image(policy, _staged_text(policy, generations.IMAGE_ID))
        journal.staged = {path: mode for path, (_, mode) in wanted.items()}
        journal.before = dict.fromkeys(wanted) | journal.before
        _write(policy, journal)
        for path in (Path(path) for path in wanted if not os.path.lexists(path)):
            if journal.was_running and path.parent == Path(policy):
                path.touch(0o600)  # for the rehearsal to mount its copy on
        return [[str(copy), path] for path, copy in copies.items() if _as_it_is(str(copy)) != _as_it_is(path)]


def _stop(policy: str, journal: _Journal, *, reset: bool) -> None:
    journal.stopped, journal.reset = True, journal.reset or reset
    _write(policy, journal)
    # Under the old files, which know the old engine. They may be the very thing that is broken.
    running.withdraw(policy, journal.account, reset="attempt" if reset else "no")


def stop_for_roles(policy: str, transaction_id: str, reset: bool) -> None:
    with _step(policy, transaction_id) as journal:
        journal.needs_ansible = True
        _stop(policy, journal, reset=reset)


def _staged_text(policy: str, path: str) -> str:
    return files.read_text(_folder(policy) / "files" / Path(path).name) or ""


def _start(policy: str, journal: _Journal, stamped: list[str], platforms: list[str] | None) -> None:
    sources = {path: _folder(policy) / "files" / Path(path).name for path in stamped}
    archive = Path(policy, own_archive.install(policy, journal.account))
    proven = running.fingerprint(sources | {str(archive): archive})
    running.stamp(policy, journal.account, stamped, proven)
    if platforms is not None:
        running.start_gateway(policy, journal.home, platforms)
    services.require_running(policy, (each for each in services.parsed(journal.services) if each.files))


def _put_in_place(policy: str, journal: _Journal, paths: Iterable[str]) -> list[str]:
    """Replaces these files with their staged copies. Returns the names of changed files and units."""
    staged = {Path(path): (_staged_text(policy, path), journal.staged[path]) for path in paths}
    changed = [path.name for path, (text, _) in staged.items() if files.read_text(path) != text]
    changed += [Path(path).name for path in journal.reloads if _as_it_is(path) != journal.before[path]]
    files.write_together(staged, journal.account)
    return [name for name in changed if name not in journal.renewed]


def renew_services(policy: str, transaction_id: str, ports: list[int]) -> None:
    """Gives the services that can reload their staged files now, under the running gateway."""
    with _step(policy, transaction_id) as journal:
        early = [each for each in services.parsed(journal.services) if each.reloads]
        names = [name for each in early for name in (*each.files, *each.reloads)]
        _write(policy, replace(journal, renewed=[*names, *(each.unit for each in early)]))
        changed = _put_in_place(policy, journal, [f"{policy}/{name}" for name in names])
        if any({each.unit, *each.files} & set(changed) for each in early):  # a restart cuts their connections
            running.wait_until_idle(policy, journal.home, ports)
        services.start(policy, early, changed)
        # The rehearsal needs one that was down, too. `switch` gives it its new files.
        services.start(policy, (each for each in services.in_force(policy) if each.files))


def switch(
    policy: str, transaction_id: str, reset: bool, versions: list[str], then_start: list[Any] | None
) -> None:
    """Stops the gateway and puts the staged files in place.

    If Hermes's version changes, it first saves the databases of `versions[0]`, and puts back those of any
    other. After a rehearsal, `then_start` has the arguments of `start`, which saves a round trip.
    """
    with _step(policy, transaction_id) as journal:
        _stop(policy, journal, reset=reset)
        if versions:
            databases.save(journal.home, journal.account, versions[0])
            journal.saved_version = versions[0]
            _write(policy, journal)
        for version in versions[1:]:
            databases.restore(journal.home, journal.account, version)
        home.require_ours(journal.home, journal.owner, journal.account)
        with seals.lifted(policy, journal.home, journal.account):
            changed = _put_in_place(policy, journal, journal.staged)
        for path in set(home.policy_files(policy)) - set(journal.staged):
            Path(path).unlink()
        agent_files.put_in_place(policy, journal.home, journal.account)
        # The roles start the others. They cannot tell that one which a pause stops should be running.
        ours = (each for each in services.parsed(journal.services) if each.files or each.pauses)
        services.start(policy, ours, changed)
        if reset:
            running.withdraw(policy, journal.account, reset="required")
        if then_start:
            _start(policy, journal, *then_start)


def start(policy: str, transaction_id: str, stamped: list[str], platforms: list[str] | None) -> None:
    """Stamps the files as proven. With `platforms`, starts the gateway and waits for those to connect."""
    with _step(policy, transaction_id) as journal:
        _start(policy, journal, stamped, platforms)


def commit(policy: str, transaction_id: str, made: dict[str, Any]) -> None:
    with _step(policy, transaction_id):
        generations.add(policy, made, _folder(policy) / "files", claims.record_at(policy))
        generations.make_current(policy, made["number"])
        _end(policy)


def is_committed(policy: str, made: dict[str, Any]) -> bool:
    """Tells whether the generation was committed, for an operator who got no answer from `commit`."""
    with _step(policy) as journal:
        return not journal and generations.current_record(policy) == made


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


def _put_services_back(policy: str, journal: _Journal, changed: list[str], *, wait: bool) -> None:
    earlier = [service for service in services.in_force(policy) if service.files]
    units = [service.unit for service in earlier]
    services.stop(each for each in services.parsed(journal.services) if each.files and each.unit not in units)
    services.start(policy, earlier, changed, wait=wait)


def _go_back(policy: str, journal: _Journal, *, in_unit: bool) -> None:
    stamp = f"{policy}/{running.STAMP}"
    if journal.stopped:
        Path(stamp).unlink(missing_ok=True)
        if not in_unit:
            running.stop_gateway(policy)
    if journal.reset:
        running.reset_sandboxes(policy, journal.account)
    if journal.saved_version:
        databases.restore(journal.home, journal.account, journal.saved_version)
    # Until the switch, the home's files are not ours to put back: your own Hermes may have changed them.
    ours = {
        path: was
        for path, was in journal.before.items()
        if journal.stopped or Path(path).parent != Path(journal.home)
    }
    changed = [path for path, before in ours.items() if path != stamp and _as_it_is(path) != before]
    with seals.lifted(policy, journal.home, journal.account):
        for path in changed:
            _put_back(path, journal.before[path], journal.account)
    if journal.stopped:
        with contextlib.suppress(Refused, KeyError):  # which is drift, and no reason to stay down
            agent_files.put_in_place(policy, journal.home, journal.account)
    running.reload([journal.reloads[path] for path in changed if path in journal.reloads])
    generations.make_current(policy, journal.generation)
    if journal.stopped or journal.renewed:
        with contextlib.suppress(Refused):  # which `status` reports, and no reason to stay down
            _put_services_back(policy, journal, [Path(path).name for path in changed], wait=not in_unit)
    if journal.stopped and not journal.needs_ansible:
        _put_back(stamp, journal.before[stamp], journal.account)
    if journal.was_running and not in_unit and running.gateway_state(policy) != "active":
        with contextlib.suppress(Refused):  # the operator is told how it stands
            running.start_gateway(policy, journal.home)


def roll_back(policy: str, roles_are_back: bool = False, in_unit: bool = False) -> None:
    """Takes back the update or the restore that is under way, if there is one."""
    with _step(policy) as journal:
        home.take_back_restore(policy, in_unit=in_unit)
        if journal and journal.goes_back:
            journal.needs_ansible &= not roles_are_back
            _go_back(policy, journal, in_unit=in_unit)
        elif journal and in_unit:
            Path(policy, running.STAMP).unlink(missing_ok=True)
        elif journal:
            running.withdraw(policy, journal.account)
        _end(policy)


@contextlib.contextmanager
def outliving_the_operator(policy: str) -> Iterator[None]:
    """Holds the update lock in a process that stays if the operator is killed. Rolls back what was left."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.setpgid(0, 0)
    with locks.locked(Path(policy, locks.UPDATE), announce=True):
        roll_back(policy)
        yield


def hold(policy: str) -> None:
    """Holds the update lock during the operator's update, then rolls back what is not committed."""
    with outliving_the_operator(policy):
        if not marks.is_awaited(policy):
            marks.refuse_if_held(policy)
        locks.until_released()
        roll_back(policy)
