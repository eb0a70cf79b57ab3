"""The old host's part of a move. Until `release`, the host starts its agent again by itself."""

from __future__ import annotations

import contextlib
import gzip
import io
import pwd
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.backup.backup_names import IdKind
from hermes_stacks.host_agent.backup.repository import Repository
from hermes_stacks.host_agent.broker.records import SALT
from hermes_stacks.host_agent.move import copying, marks
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import BACKUP, GATEWAY, Refused
from hermes_stacks.host_agent.system import files, locks, processes, users
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.update import claims, control, generations, running, transaction

_JOURNAL, _LISTS = ".move.json", ".move-lists"


def _boot_id() -> str:
    return processes.read("sys/kernel/random", "boot_id")


def keepsakes(policy: str) -> dict[str, Any]:
    """Returns what the new host needs to go on as this one did.

    That is the salt of the stand-ins, which the agent may have saved, and what its backups are known by.
    """
    has_backups = generations.current_plan(policy).has_service(BACKUP)
    return {
        "salt": (files.read_json(Path(policy, SALT)) or {}).get(SALT, ""),
        "since": claims.record_at(policy)["since"],
        "last_backup": Repository(policy).last_run() if has_backups else {},
    }


def send(policy: str, ticket: str, is_first: bool, folders: dict[str, str], ids: IdKind) -> None:
    """Writes one pass of the data to standard output."""
    lists = Path(policy, _LISTS, ticket)
    if is_first:
        remove_tree(lists.parent)
        lists.parent.mkdir(0o700)
        lists.mkdir()
    elif not lists.is_dir():
        raise Refused("another move of this stack has begun.")
    packed: Any = gzip.GzipFile(fileobj=sys.stdout.buffer, mode="wb", compresslevel=1)
    with io.BufferedWriter(packed, 2**18) as out:
        copying.send(out.write, lists, policy, folders, claims.record_at(policy)["account"], ids)


def _start_again(policy: str) -> None:
    plan = generations.current_plan(policy)
    if plan.has_service(GATEWAY):
        with contextlib.suppress(Refused):  # the operator is told how it stands
            control.start_agent(policy, plan)


def _go_back(policy: str) -> None:
    with locks.locked(Path(policy, locks.STEP)):
        if (files.read_json(Path(policy, _JOURNAL)) or {}).get("was_running"):
            _start_again(policy)  # which does nothing once the stack is released
        Path(policy, _JOURNAL).unlink(missing_ok=True)


def hold(policy: str, ticket: str) -> None:
    """Holds the update lock for the operator, and then starts the agent unless it was released."""
    with transaction.outliving_the_operator(policy):
        _go_back(policy)
        files.write_json(Path(policy, _JOURNAL), {"ticket": ticket, "boot": _boot_id()})
        locks.until_released()
        _go_back(policy)
        remove_tree(Path(policy, _LISTS, ticket))


@contextlib.contextmanager
def _step(policy: str, ticket: str) -> Iterator[dict[str, Any]]:
    with locks.locked(Path(policy, locks.STEP)):
        journal = files.read_json(Path(policy, _JOURNAL)) or {}
        if (journal.get("ticket"), journal.get("boot")) != (ticket, _boot_id()):
            raise Refused("this move was cut off, and the host has taken it back.")
        yield journal


def _require_at_rest(home: str, account: str | None) -> None:
    find = partial(existing.open_in, Path(home))
    for pid, names in (users.as_user(pwd.getpwnam(account).pw_uid, find) if account else find()).items():
        if "state.db" in names:
            raise Refused(f"the process {pid}, perhaps a `chat`, still has Hermes's database open. End it.")


def stop(policy: str, ticket: str, proven_at: str) -> None:
    """Lets running turns finish, and stops all that writes to the agent's folders."""
    with _step(policy, ticket) as journal:
        marks.refuse_if_held(policy)
        if generations.current_record(policy)["proven_at"] != proven_at:
            raise Refused("the stack was updated during the move.")
        plan, claim = generations.current_plan(policy).whole(), claims.record_at(policy)
        home, journal["platforms"] = claim["paths"]["home"], []
        if plan.has_service(GATEWAY):
            control.require_pausable(policy)
            journal["was_running"] = running.gateway_state(policy) in ("active", "activating")
            running.wait_until_idle(policy, home, plan.ports)
            platforms = GatewayState(home, running.main_pid(policy)).platforms
            journal["platforms"] = [name for name, each in platforms.items() if each["state"] == "connected"]
        files.write_json(Path(policy, _JOURNAL), journal)
        control.stop_agent(policy, plan)
        _require_at_rest(home, claim["account"])


def release(policy: str, ticket: str, peer: str, machine: str) -> None:
    """Gives the stack up, so that nothing but `take_back` starts it here again."""
    with _step(policy, ticket) as journal:
        if marks.hold_of(policy):
            return
        has_gateway = generations.current_plan(policy).has_service(GATEWAY)
        if "platforms" not in journal or (has_gateway and running.main_pid(policy) != "0"):
            raise Refused("something started the gateway again while its data was copied.")
        was_paused = running.is_paused(policy)
        marks.put(policy, marks.Hold("left", peer, machine, ticket, was_paused, tuple(journal["platforms"])))


def decided(policy: str) -> marks.Hold | None:
    """Returns the mark of a stack that was released. After None, no `release` that is under way succeeds."""
    _go_back(policy)
    return marks.hold_of(policy)


def take_back(policy: str, ticket: str) -> None:
    """Runs the agent here again. The new host must have said that it will not."""
    with locks.locked(Path(policy, locks.STEP)):
        if (mark := marks.hold_of(policy)) and mark.ticket == ticket:
            marks.lift(policy, mark)
        _start_again(policy)
