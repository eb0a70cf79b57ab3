"""The mark by which a move keeps a host's gateway from starting.

It is the file of a pause, with content. So one rename both stops the unit for good and says why.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

from hermes_stacks.host_agent.protocol import PAUSED, Finding, Refused
from hermes_stacks.host_agent.system import files


class Hold(NamedTuple):
    side: Literal["left", "awaited"]
    """Whether this is the old host, which has given the stack up, or the new one, which waits for it."""
    peer: str
    """The other host's address, for messages."""
    machine: str
    """Its id."""
    ticket: str = ""
    """Names one run of `move`. The new host has it only while it has all the data of that run."""
    was_paused: bool = False
    platforms: tuple[str, ...] = ()
    """Those that the old gateway was connected to."""


def hold_of(policy: str) -> Hold | None:
    found = files.read_json(Path(policy, PAUSED))
    return Hold(**found) if isinstance(found, dict) else None


def put(policy: str, hold: Hold) -> None:
    files.write_together({Path(policy, PAUSED): (json.dumps(hold._asdict()), 0o644)})


def lift(policy: str, hold: Hold) -> None:
    """Removes the mark, and leaves a plain pause if the stack had one."""
    if hold.was_paused:
        files.write_together({Path(policy, PAUSED): ("", 0o644)})
    else:
        Path(policy, PAUSED).unlink()
        files.sync(Path(policy))


def is_awaited(policy: str) -> bool:
    return bool((hold := hold_of(policy)) and hold.side == "awaited")


def findings(policy: str) -> list[Finding]:
    if not (hold := hold_of(policy)):
        return []
    return [Finding("move_unfinished", f"its move {'to' if hold.side == 'left' else 'from'} {hold.peer}")]


def refuse_if_held(policy: str) -> None:
    if not (hold := hold_of(policy)):
        return
    name = os.path.basename(policy)
    if hold.side == "awaited":
        raise Refused(
            f"{name} is here only as a copy for its move from {hold.peer}. With that as its `host`, run "
            f"`hermes-stacks move {name}` again, or remove the copy with `hermes-stacks purge {name} --host`."
        )
    raise Refused(
        f"{name} has moved to {hold.peer}, and must not run on both. If that move did not finish, run it "
        f"again. If {hold.peer} is gone for good, delete {policy}/{PAUSED} here, and run `up`."
    )
