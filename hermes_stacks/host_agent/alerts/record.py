"""What the watcher remembers of a stack.

It is kept in /run, so that a full disk silences no alert, and copied to the disk for the next boot.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import Finding, Refused
from hermes_stacks.host_agent.system import files

RUN_FOLDER = Path("/run/hermes-stacks.alerts")
_LATE_SECONDS = 300
_MISSED_BEATS = 3


@dataclass
class Record:
    problems: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The fields of a `deciding.Tracked` for each problem that was seen lately."""
    budgets: dict[str, str] = field(default_factory=dict)
    """For each period, the day or month and the cap of its last warning."""
    outbox: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each receiver, the alerts that it has yet to take."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why a receiver did not take the first of them."""
    missed_beats: list[str] = field(default_factory=list)
    """Why each of the last heartbeats failed."""
    busy_since: float = 0
    """When the watcher first found the stack in the update that is under way."""
    key_accepted_at: float = 0
    """When the whole probe last showed the model's key to be good, unless a look has doubted that since."""


def places(policy: str) -> tuple[Path, Path]:
    return RUN_FOLDER / f"{os.path.basename(policy)}.json", Path(policy, ".alerts.json")


def load(policy: str) -> Record:
    for place in places(policy):
        with suppress(OSError, ValueError, TypeError):
            return Record(**json.loads(place.read_bytes()))
    return Record()


def save(policy: str, record: Record) -> None:
    """Stores the record. The time of the file in /run is that of the last look."""
    text, (working, lasting) = json.dumps(asdict(record)), places(policy)
    RUN_FOLDER.mkdir(0o700, exist_ok=True)
    files.write_together({working: (text, 0o600)})
    if files.read_text(lasting) != text:
        with suppress(Refused):
            files.write_together({lasting: (text, 0o600)})


def findings(policy: str) -> list[Finding]:
    """Lists what keeps the stack's alerts from working."""
    record, working = load(policy), places(policy)[0]
    found = [Finding("alerts_unsent", f"the receiver {name}", [why]) for name, why in record.failures.items()]
    if len(record.missed_beats) >= _MISSED_BEATS:
        found.append(Finding("heartbeat_unsent", "its heartbeat", record.missed_beats[-1:]))
    age = time.time() - working.stat().st_mtime if working.exists() else None
    if age is None or age > _LATE_SECONDS:
        found.append(Finding("alerts_late", "the alerts", ["some" if age is None else f"{age // 60:.0f}"]))
    return found


def note_beat(record: Record, failure: str) -> None:
    record.missed_beats = [*record.missed_beats, failure][-_MISSED_BEATS:] if failure else []
