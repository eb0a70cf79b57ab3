"""Which patches the running gateway has, by its own record."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from . import files, processes
from .scripts.patch_record import PATCH_RECORD, process_identity


def patches_of_gateway(home: str, unit: str) -> dict[str, str]:
    """The state of each. Empty unless the record is by the Hermes that runs in the unit now."""
    pid, _ = processes.hermes_process(processes.unit_property(unit, "MainPID"))
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(files.read_text(Path(home, PATCH_RECORD)) or "")
        if record["process"] == process_identity(pid):
            return {str(name): str(said) for name, said in record["patches"].items()}
    return {}
