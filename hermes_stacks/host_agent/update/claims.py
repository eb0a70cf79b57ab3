"""Records which stack owns what on a host. A claim outlives `destroy`, as the workspace and account do."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
import socket
import stat
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, locks
from hermes_stacks.host_agent.system.machine import why_unsupported
from hermes_stacks.host_agent.update import generations
from hermes_stacks.host_agent.update.seals import HOME_MARKER

RECORD = "claim.json"
PREPARED = "prepared.json"  # on an SSH target, which has no generations
_FORMAT = 1
_PICKABLE = range(20000, 30000)  # below those that the kernel gives to outgoing connections


def origin_of(mark: str) -> str:
    """Hashes the mark. That tells a stack from one of the same name in another team's project."""
    return hashlib.sha256(mark.encode()).hexdigest()[:16] if mark else ""


def _overlap(first: str, second: str) -> bool:
    one, other = Path(first).resolve(), Path(second).resolve()
    return one.is_relative_to(other) or other.is_relative_to(one)


def _claims_beside(policy: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields the policy folder and the claim of each stack here, and that of its current generation.

    After a failed update or a rollback, that generation holds more than the claim names.
    """
    for record in policy.parent.glob(f"*/{RECORD}"):
        for path in (record, record.parent / generations.CURRENT / generations.CLAIMED):
            if found := files.read_json(path):
                yield record.parent, found


def _refuse_collisions(policy: Path, wanted: dict[str, Any]) -> None:
    for folder, other in _claims_beside(policy):
        if folder == policy:
            if other["owner"] != wanted["owner"]:
                raise Refused(
                    f"this stack name is taken by {other['owner']}. Name yours differently. If that stack "
                    "is yours, put the project's earlier `name` back in Pulumi.yaml."
                )
            if other["account"] != wanted["account"]:
                raise Refused(
                    f"this stack's files belong to {other['account']}. Keep that account, or `purge` first."
                )
            continue
        taken = (
            [f"the account {wanted['account']}"]
            if wanted["account"] and wanted["account"] == other["account"]
            else []
        )
        for kind, path in {**wanted["paths"], **wanted["mounts"]}.items():
            # Your own stacks may share a workspace; clients may not.
            theirs = [p for k, p in other["paths"].items() if wanted["account"] or "home" in (k, kind)]
            if wanted["account"] and other["active"] and kind in wanted["paths"]:
                theirs += other["mounts"].values()
            taken += [path for their_path in theirs if _overlap(path, their_path)]
        if other["active"]:
            taken += [thing for thing in wanted["exclusive"] if thing in other["exclusive"]]
        if taken:
            raise Refused(f"{taken[0]} collides with the stack {other['owner']}. Choose another.")


def _refuse_foreign_account(account: str, owner: str) -> None:
    with contextlib.suppress(KeyError):
        if pwd.getpwnam(account).pw_gecos != f"hermes-stacks {owner}":
            raise Refused(f"the account {account} exists and is not this stack's. Name a new account.")


def _refuse_foreign_home(home: Path, owner: str) -> None:
    marked = (files.read_text(home / HOME_MARKER) or "").strip()
    if marked != owner and home.exists() and (not home.is_dir() or any(home.iterdir())):
        whose = f"belongs to the stack {marked}" if marked else "has files that hermes-stacks did not write"
        raise Refused(f"{home} {whose}, so it was left alone. Set `home` to a new folder.")


def _refuse_unsafe_paths(policy: str, wanted: dict[str, Any]) -> None:
    for key, path in wanted["mounts"].items():
        if not os.path.exists(path):
            raise Refused(f"{path} ({key}) does not exist. Create it, or remove the mount.")
    shown = {**wanted["paths"], **wanted["mounts"]}
    hidden = [*filter(None, [shown.pop("home", None)]), policy, "/run", "/proc", "/sys", "/dev"]
    for path in shown.values():
        if Path(path).is_socket() or any(_overlap(path, other) for other in hidden):
            raise Refused(f"{path} leads to {Path(path).resolve()}, which would undo the sandbox.")
    for path in wanted["paths"].values() if wanted["account"] else ():
        files.require_safe_parents(path, wanted["account"])
        if os.path.islink(path):
            raise Refused(f"{path} is a link. Write the path that it leads to.")


def _refuse_taking_over(policy: str, wanted: dict[str, Any]) -> None:
    """Refuses a new workspace that is in use. Root would give somebody's folder to the account."""
    account, earlier = wanted["account"], record_of(policy, wanted["owner"])
    workspace = wanted["paths"].get("workspace")
    if (
        not workspace
        or (earlier and earlier["paths"].get("workspace") == workspace)
        or not os.path.exists(workspace)
    ):
        return
    status = os.stat(workspace)
    is_home = any(Path(user.pw_dir).is_relative_to(workspace) for user in pwd.getpwall())
    in_use = is_home or status.st_mode & stat.S_ISVTX or not os.path.isdir(workspace) or os.listdir(workspace)
    if in_use and not files.ownership(status).startswith(f"{account}:"):
        raise Refused(
            f"{workspace} is in use, and as the workspace it would be handed over to {account}. Name a new "
            "folder and copy the files into it after `up`, or list this one under `mounts`."
        )


def _refuse_namesake(policy: str, wanted: dict[str, Any]) -> None:
    """Refuses a stack that another project of the same name has claimed.

    Two teams' projects can have one name, but their stack files never have one salt.
    """
    theirs = (record_of(policy, wanted["owner"]) or {}).get("origin")
    if theirs and wanted["origin"] and theirs != wanted["origin"]:
        raise Refused(
            f"this stack name is taken by another project that is also called {wanted['owner']}. Name yours "
            "differently. If that stack is yours and its file was made anew, run `up --adopt`."
        )


def stranding(key: str, old: str | None, new: str | None) -> str:
    """Says why `home` or `account` cannot change."""
    return (
        f"`{key}` changed from {old or 'your own'} to {new or 'your own'}, which would leave secrets "
        "and memory behind. Put it back, or first `backup`, `destroy` and `purge`."
    )


def _refuse_stranding(policy: str, owner: str, home: str) -> None:
    """Refuses a change of `home` that would leave the old one behind.

    After `destroy`, the home may be moved by hand.
    """
    earlier = record_of(policy, owner)
    old = earlier["paths"]["home"] if earlier else home
    if earlier and old != home and (earlier["active"] or Path(old, HOME_MARKER).exists()):
        raise Refused(stranding("home", old, home))


def _is_free(port: int) -> bool:
    with contextlib.suppress(OSError), socket.socket() as trial:
        trial.bind(("", port))
        return True
    return False


def _pick_ports(policy: Path, wanted: dict[str, Any]) -> dict[str, int]:
    """Picks a free port for each listener. One that has had a port keeps it, also through `destroy`."""
    held = {thing for at, other in _claims_beside(policy) if at != policy for thing in other["exclusive"]}
    taken, had = held | set(wanted["exclusive"]), record_at(str(policy)).get("picked", {})
    picked = {name: port for name, port in had.items() if f"port {port}" not in taken}
    for name in (name for name in wanted["pick"] if name not in picked):
        first = zlib.crc32(f"{policy.name} {name}".encode()) % len(_PICKABLE)
        ports = (port for port in (*_PICKABLE[first:], *_PICKABLE[:first]) if port not in picked.values())
        picked[name] = next(port for port in ports if f"port {port}" not in taken and _is_free(port))
    return picked


def claim(
    policy: str,
    wanted: dict[str, Any],
    own_folders: list[str],
    known_to_be_ours: bool,
    for_a_move: bool = False,
) -> dict[str, int]:
    """Claims the account, paths and ports for a stack, and returns a port for each listener in `pick`.

    It changes nothing unless all of it can be had.
    """
    account, owner, home = wanted["account"], wanted["owner"], wanted["paths"].get("home")
    if account and (reason := why_unsupported()):
        raise Refused(reason)
    if account:
        _refuse_foreign_account(account, owner)
    if account and not known_to_be_ours:
        _refuse_namesake(policy, wanted)
    if not (for_a_move and marks.is_awaited(policy)):
        marks.refuse_if_held(policy)
    _refuse_unsafe_paths(policy, wanted)
    if home:
        _refuse_stranding(policy, owner, home)
        _refuse_foreign_home(Path(home), owner)
    with locks.locked(Path(policy).parent / ".claims.lock"):
        picked = _pick_ports(Path(policy), wanted := {"pick": [], **wanted})
        ports = {name: picked[name] for name in wanted.pop("pick")}
        wanted["exclusive"] = [*wanted["exclusive"], *(f"port {port}" for port in ports.values())]
        _refuse_collisions(Path(policy), wanted)
        if account:
            _refuse_taking_over(policy, wanted)
        earlier = record_of(policy, owner) or {"since": time.time(), "made": []}
        # Only a folder that had nothing in it is ever the stack's to purge.
        empty = [path for path in wanted["paths"].values() if not (os.path.isdir(path) and os.listdir(path))]
        kept = {"since": earlier["since"], "made": sorted({*earlier["made"], *empty}), "picked": picked}
        for folder in filter(None, (policy, home, *own_folders)):
            Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_json(Path(policy) / RECORD, {"format": _FORMAT, "active": True, **kept, **wanted})
    if home and not files.read_text(Path(home) / HOME_MARKER):
        files.write_together({Path(home) / HOME_MARKER: (owner + "\n", 0o644)})
    return ports


def require_free(policy: str, number: int) -> None:
    """Refuses a rollback unless the stack can still have what that generation claimed.

    The stack may have given some of it up since.
    """
    wanted = files.read_json(Path(policy, generations.FOLDER, str(number), generations.CLAIMED))
    held = [found["paths"] for folder, found in _claims_beside(Path(policy)) if folder == Path(policy)]
    if wanted["paths"] not in held:
        raise Refused(f"generation {number} has another workspace. Put that in the stack file and run `up`.")
    _refuse_unsafe_paths(policy, wanted)
    _refuse_collisions(Path(policy), wanted)


def record_at(policy: str) -> dict[str, Any]:
    """Returns the claim in the policy folder, whoever owns it, or {} if there is none."""
    return files.read_json(Path(policy) / RECORD) or {}


def record_of(policy: str, owner: str) -> dict[str, Any] | None:
    record = record_at(policy)
    return record if record and record["owner"] == owner else None


def used_by_others(policy: Path, path: str) -> bool:
    others = (other for folder, other in _claims_beside(policy) if folder != policy)
    return any(_overlap(path, theirs) for other in others for theirs in other["paths"].values())


def missing(policy: str, owner: str, folders: list[str]) -> list[str]:
    record = record_of(policy, owner)
    absent = [folder for folder in folders if not os.path.lexists(folder)]
    return absent if record and record["active"] else [f"{policy}/{RECORD}", *absent]


def release(policy: str, owner: str) -> None:
    if record := record_of(policy, owner):
        files.write_json(Path(policy) / RECORD, {**record, "active": False})


def applied_roles(policy: str) -> list[dict[str, Any]]:
    return files.read_json(Path(policy) / "roles.json") or []


def record_roles(policy: str, roles: list[dict[str, Any]]) -> None:
    """Records the applied roles on the host, so that removal works even after a failed run or lost state."""
    files.write_json(Path(policy) / "roles.json", roles)
    if not roles:
        Path(policy, PREPARED).unlink(missing_ok=True)


def prepared(policy: str) -> Any:
    return files.read_json(Path(policy) / PREPARED) or {}


def record_prepared(policy: str, made: dict[str, Any]) -> None:
    files.write_json(Path(policy) / PREPARED, made)
