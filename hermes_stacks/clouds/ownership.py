"""The rules for calling something this stack's. Hermes labels nothing with the home that made it."""

import json
import re
from datetime import datetime
from typing import NamedTuple

from hermes_stacks.clouds.interface import Evidence

_PROVIDER_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")


class Verdict(NamedTuple):
    ours: bool
    reason: str


OLDER_THAN_STACK = Verdict(False, "it is older than this stack")


def recorded_ids(evidence: Evidence, file: str) -> list[str]:
    """Lists the snapshot ids in one of Hermes's maps from task to snapshot. A damaged file gives none."""
    try:
        store = json.loads(evidence.files.get(file, "{}"))
    except (ValueError, RecursionError):
        return []
    values = store.values() if isinstance(store, dict) else ()
    return sorted({value for value in values if isinstance(value, str) and _PROVIDER_ID.fullmatch(value)})


def predates_stack(evidence: Evidence, created: datetime) -> bool:
    return evidence.since is not None and created < evidence.since


def by_scope(evidence: Evidence, created: datetime | None, scope: str) -> Verdict:
    """Judge something by nothing but where and when it was made."""
    if created is not None and predates_stack(evidence, created):
        return OLDER_THAN_STACK
    if not evidence.dedicated:
        return Verdict(False, f"anyone else who uses this {scope} could have made it")
    if created is None or evidence.since is None:
        return Verdict(False, "it may be older than this stack")
    return Verdict(True, f"it was made in this stack's own {scope}, after the stack")
