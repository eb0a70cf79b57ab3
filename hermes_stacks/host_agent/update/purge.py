"""Deletes what `destroy` keeps."""

from __future__ import annotations

import contextlib
import os
import pwd
import subprocess
from pathlib import Path

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.deletion import refuse_mounts, remove_tree
from hermes_stacks.host_agent.update import claims


def paths_to_purge(policy: str, owner: str, data: str) -> dict[str, list[str]]:
    """Returns the folders to `delete`, which are the stack's own, and those to `keep`.

    The kept ones are, or may be, somebody else's too.
    """
    if not (record := claims.record_of(policy, owner)):
        return {"delete": [], "keep": []}
    if record["active"]:
        raise Refused("the stack is still up. Run `destroy` first.")
    current = list(record["paths"].values())
    # A workspace that the stack has moved away from may have been put to another use since.
    ours = [
        path
        for path in record["made"]
        if (path in current or Path(path).is_relative_to(data))
        and not (os.path.islink(path) or claims.used_by_others(Path(policy), path))
    ]
    kept = [path for path in sorted({*current, *record["made"]} - set(ours)) if os.path.lexists(path)]
    gone = [
        path
        for path in (*ours, data, f"{data}.broker", policy)
        if os.path.lexists(path) and not any(Path(other).is_relative_to(path) for other in kept)
    ]
    for path in gone:
        refuse_mounts(path)
    return {"delete": gone, "keep": kept}


def existing(paths: list[str]) -> list[str]:
    return [path for path in paths if os.path.lexists(path)]


def purge(policy: str, owner: str, data: str) -> None:
    if not (record := claims.record_of(policy, owner)):
        return
    account, folders = record["account"], paths_to_purge(policy, owner, data)
    for path in (path for path in folders["delete"] if path != policy):
        if account:
            files.require_safe_parents(path, account)
        remove_tree(path)
    # While files of the account remain, its number must not go to a new one.
    if account and not folders["keep"]:
        with contextlib.suppress(KeyError):
            if pwd.getpwnam(account).pw_gecos == f"hermes-stacks {owner}":
                removal = subprocess.run(["userdel", account], capture_output=True, text=True)
                if removal.returncode:
                    raise Refused(f"the account could not be deleted: {removal.stderr.strip()}")
    remove_tree(policy)
