"""Answers the operator's requests about a host's backups."""

from __future__ import annotations

import gzip
import io
import os
import sys
import time
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.backup import packing
from hermes_stacks.host_agent.backup.backup_names import SECRETS, SETTINGS, IdKind
from hermes_stacks.host_agent.backup.repository import Repository
from hermes_stacks.host_agent.backup.scheduled_backup import save_snapshot
from hermes_stacks.host_agent.protocol import Refused, backup_unit
from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.update import generations


def send_parts(policy: str, folders: dict[str, str], account: str | None, scratch: str, ids: IdKind) -> None:
    packed: Any = gzip.GzipFile(fileobj=sys.stdout.buffer, mode="wb", compresslevel=4)
    with io.BufferedWriter(packed, 2**18) as out:
        packing.pack(out.write, policy, folders, account, scratch, ids)


def _repository(policy: str) -> Repository:
    if not Path(policy, SETTINGS).exists():
        raise Refused("no backups are scheduled. Add `backup` to the stack file, and run `up`.")
    repository = Repository(policy)
    if repository.address.startswith("/"):
        files.require_safe_parents(f"{repository.address}/config", repository.settings["account"])
    return repository


def send_snapshot(policy: str, snapshot: str) -> None:
    sys.stdout.buffer.writelines(_repository(policy).read(snapshot))


def snapshots(policy: str) -> list[dict[str, Any]]:
    repository = _repository(policy)
    repository.open(create=False)
    return repository.snapshots()


def save_now(policy: str) -> dict[str, Any]:
    _repository(policy)
    saved = save_snapshot(policy, scheduled=False)
    processes.run(["systemctl", "reset-failed", backup_unit(policy, "service")])
    return saved


def try_repository(policy: str, create: bool) -> dict[str, Any]:
    """Tries to open the repository, and returns the `failure`, if any.

    `same` tells whether the current generation has the same settings and secrets.
    """
    same = all(
        files.read_text(Path(policy, name)) == files.read_text(Path(policy, generations.CURRENT, name))
        for name in (SETTINGS, SECRETS)
    )
    try:
        _repository(policy).open(create=create)
    except (OSError, Refused, ValueError, KeyError) as error:
        return {"failure": str(error), "same": same}
    return {"failure": "", "same": same}


def last_run(policy: str, states: dict[str, dict[str, str]]) -> dict[str, Any]:
    """Describes the last run with its `age`, which is the schedule's if no run has succeeded.

    `states` has that of the backup's service.
    """
    last = _repository(policy).last_run()
    if states[backup_unit(policy, "service")]["ActiveState"] == "failed":
        last["failure"] = last.get("failure") or "it was cut short"
    began = last.get("saved_at") or os.stat(f"/etc/systemd/system/{backup_unit(policy, 'timer')}").st_mtime
    return {**last, "age": time.time() - began}


def last_run_checked(policy: str) -> dict[str, Any]:
    """Returns the last run, with any `fault` that would keep its snapshot from being restored."""
    last = last_run(policy, processes.unit_states([backup_unit(policy, "service")]))
    repository = _repository(policy)
    if "snapshot" in last:
        try:
            repository.open(create=False)
            if last["snapshot"] in (each["id"] for each in repository.snapshots()):
                repository.require_complete()
                repository.require_readable(last["snapshot"])
            else:
                last["fault"] = "it is not found in the repository"
        except OSError as error:
            last["fault"] = str(error)
    return last
