"""The new host's part of a move. Its gateway is held back until `take_over`."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.adopt import first_copy
from hermes_stacks.host_agent.backup import restoring
from hermes_stacks.host_agent.backup.backup_names import IdKind
from hermes_stacks.host_agent.backup.packing import folders_of
from hermes_stacks.host_agent.backup.repository import Repository
from hermes_stacks.host_agent.broker.records import SALT
from hermes_stacks.host_agent.move import copying, marks
from hermes_stacks.host_agent.observe import activity
from hermes_stacks.host_agent.protocol import GATEWAY, Refused, gateway_unit
from hermes_stacks.host_agent.system import files, locks, users
from hermes_stacks.host_agent.update import agent_files, claims, control, generations, running

_RUN, _ARRIVED = ".move-run", ".arrived.json"


def require_vacant(policy: str, owner: str, machine: str, way_to_purge: str) -> None:
    """Refuses a host that has the stack already, other than as the copy of a move from that machine."""
    mark, claim = marks.hold_of(policy), claims.record_of(policy, owner)
    if not claim or (mark and (mark.side, mark.machine) == ("awaited", machine)):
        return
    if not claim["active"] or mark:
        raise Refused(f"the stack still has data here from an earlier time. First run `{way_to_purge}`.")
    if generations.current(policy) or claims.applied_roles(policy):
        raise Refused("the stack is up here too, so it was left alone.")


def _clear(policy: str) -> None:
    claim = claims.record_at(policy)
    if used := [path for path in claim["paths"].values() if path not in claim["made"]]:
        raise Refused(f"{used[0]} has files already, which the move would replace. Take them away first.")
    if reason := running.reset_sandboxes(policy, claim["account"]):
        raise Refused(f"the stack's sandboxes could not be removed: {reason}")
    copying.clear(folders_of(claim["paths"]), claim["account"])


def expect(policy: str, ticket: str, peer: str, machine: str, salt: str) -> None:
    """Holds the gateway back, and drops what an earlier attempt brought. The stack has its claim by now."""
    with locks.locked(Path(policy, locks.STEP)):
        if generations.current(policy) and not marks.is_awaited(policy):
            raise Refused("the stack is up here too, so it was left alone.")
        marks.put(policy, marks.Hold("awaited", peer, machine))
        files.write_together({Path(policy, _RUN): (ticket, 0o600)})
        _clear(policy)  # the proof must not use a login that the old host still has
        first_copy.record(policy)
        if salt:
            files.write_together({Path(policy, SALT): (json.dumps({SALT: salt}), 0o600)})


@contextlib.contextmanager
def _step(policy: str, ticket: str) -> Iterator[dict[str, Any]]:
    with locks.locked(Path(policy, locks.STEP)):
        if not marks.is_awaited(policy) or files.read_text(Path(policy, _RUN)) != ticket:
            raise Refused("this move was called off here.")
        yield claims.record_at(policy)


def receive(policy: str, ticket: str, is_first: bool, ids: IdKind) -> list[str]:
    """Applies one pass of the data from standard input, and returns warnings."""
    with _step(policy, ticket) as claim:
        if is_first:
            _clear(policy)  # of what the proof left
        folders = folders_of(claim["paths"])
        warnings = copying.receive(restoring.sent(), folders, claim["account"], ids)
        restoring.sync(folders)
        return warnings


def _last_message(claim: dict[str, Any]) -> Any:
    read = partial(activity.recent, claim["paths"]["home"], 0)
    with contextlib.suppress(Refused, OSError):
        account = claim["account"]
        return (users.as_user(pwd.getpwnam(account).pw_uid, read) if account else read())["last_message"]
    return None


def seal(policy: str, ticket: str, since: float, last_backup: dict[str, Any]) -> None:
    """Records that all the data is here, so that `take_over` may start the agent on it."""
    with _step(policy, ticket) as claim:
        mark = marks.hold_of(policy)
        assert mark
        agent_files.put_in_place(policy, claim["paths"]["home"], claim["account"])
        files.write_json(
            Path(policy, claims.RECORD), claim | {"since": since}
        )  # by which snapshots are pruned
        if last_backup:
            Repository(policy).remember(**last_backup)
        files.write_json(
            Path(policy, _ARRIVED),
            {"ticket": ticket, "from": mark.peer, "last_message": _last_message(claim)},
        )
        marks.put(policy, mark._replace(ticket=ticket))


def take_over(policy: str, released: list[Any], peer: str, machine: str) -> dict[str, Any]:
    """Starts the agent. `released` is the old host's mark. It may be called again if its answer is lost.

    Returns whether the agent `stays` here, and any `failure`. If it does not, this host never starts it.
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    theirs = marks.Hold(*released)
    with locks.locked(Path(policy, locks.UPDATE)), locks.locked(Path(policy, locks.STEP)):
        mark, claim = marks.hold_of(policy), claims.record_at(policy)
        arrived = files.read_json(Path(policy, _ARRIVED)) or {}
        if (mark and mark.ticket != theirs.ticket) or not claim.get("active"):
            Path(policy, _RUN).unlink(missing_ok=True)
            return {"stays": False, "failure": "it is not ready for the agent"}
        if arrived.get("ticket") != theirs.ticket:
            raise Refused("the stack is up here, but not from this move.")
        if mark:
            marks.lift(policy, theirs)
        if not (plan := generations.current_plan(policy)).has_service(GATEWAY):
            return {"stays": True, "failure": ""}
        try:
            control.start_agent(policy, plan, theirs.platforms or None)
        except Refused as error:
            control.stop_agent(policy, plan)
            if _last_message(claim) == arrived["last_message"]:
                marks.put(policy, marks.Hold("awaited", peer, machine))
                os.unlink(Path(policy, _RUN))
                ask, there = (
                    f"hermes-stacks logs {Path(policy).name}",
                    f"journalctl -u {gateway_unit(policy)}",
                )
                return {"stays": False, "failure": str(error).replace(ask, there)}  # `logs` asks the old host
            with contextlib.suppress(Refused):  # it has been spoken to here, which going back would lose
                control.start_agent(policy, plan)
            return {"stays": True, "failure": str(error)}
        return {"stays": True, "failure": ""}


def came_from(policy: str) -> str:
    return str((files.read_json(Path(policy, _ARRIVED)) or {}).get("from", ""))


def abandon(policy: str) -> bool:
    """Calls the move off, so that the copy can be removed. Returns False if this is no such copy."""
    with locks.locked(Path(policy, locks.STEP)):
        if not ((mark := marks.hold_of(policy)) and mark.side == "awaited"):
            return False
        marks.put(policy, mark._replace(ticket=""))
        Path(policy, _RUN).unlink(missing_ok=True)
        return True
