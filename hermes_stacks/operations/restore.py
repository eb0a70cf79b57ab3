"""Puts a backup into a stack: all of it, or none."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.host_agent.backup import backups, restoring
from hermes_stacks.host_agent.backup.archive import Damaged, Reader
from hermes_stacks.host_agent.backup.tar_stream import chunks_of
from hermes_stacks.host_agent.update import home, running, transaction
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.backup import places_of, snapshots_of
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.services.backup import id_kind


@dataclass
class Restored:
    parts: list[str] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)
    """The folders that hold what was in the way."""
    warnings: list[str] = field(default_factory=list)
    not_running: str = ""
    """Why a gateway that was down before is still down."""


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from chunks_of(file)


def _require_made_of(what: object, made_of: str, wanted: str) -> None:
    if made_of != wanted:
        name = printable(str(made_of))
        raise UsageError(f"{what} is a backup of {name}. If that is meant, add --from {name}.")


def _require_places(deployed: DeployedStack, parts: list[str]) -> None:
    here = [part for _, folders in places_of(deployed, must_be_up=True) for part in folders]
    if missing := [part for part in parts if part not in here]:
        raise UsageError(f"The backup has a {missing[0]}, and {deployed.name} has none on its host.")


def _check_file(deployed: DeployedStack, path: Path, made_of: str) -> None:
    if not path.is_file():
        raise UsageError(f"{path} is read twice, so it must be a file, not a pipe.")
    try:
        reader = Reader(_read(path)).checked()
    except Damaged as error:
        raise UsageError(f"{path} {error}. Nothing was changed.") from None
    _require_made_of(path, reader.manifest.get("stack", ""), made_of)
    _require_places(deployed, list(reader.notes))


def _full_id(deployed: DeployedStack, short: str, made_of: str) -> str:
    found = [each for each in snapshots_of(deployed) if each["id"].startswith(short.strip().lower())]
    if len(found) != 1 or len(short) < 4:
        raise UsageError(
            f"`{short}` does not name one snapshot. `hermes-stacks backups {deployed.name}` lists them."
        )
    _require_made_of(f"The snapshot {short}", found[0]["of"], made_of)
    return str(found[0]["id"])


def _put_in_place(
    deployed: DeployedStack, name: str, source: Path | str, progress: Callable[[str], None]
) -> Restored:
    near, plan, done = deployed.hermes.site, deployed.plan, Restored()
    ids = id_kind(deployed.context, plan.sandbox)

    def chunks(site: StackHost) -> Iterator[bytes] | None:
        if isinstance(source, Path):
            return _read(source)
        return None if site is near else near.download(backups.send_snapshot, near.policy, source)

    places = places_of(deployed, must_be_up=True)
    for deployment, folders in places:
        site = deployment.site
        progress(f"Unpacking on {site.host}, beside the live files")
        site.call(restoring.begin, site.policy, name, site.account, folders)
        snapshot = source if isinstance(source, str) and site is near else None
        staged = site.upload(
            chunks(site), restoring.stage, site.policy, name, snapshot, ids if site is near else "own"
        )
        done.parts, done.warnings = staged["parts"], done.warnings + staged["warnings"]
        _require_places(deployed, done.parts)
    progress("Putting the files in place")
    for site in (deployment.site for deployment, _ in places):
        done.asides += site.call(restoring.swap, site.policy, name, plan.ports)
    if plan.stack.gateway:
        progress("Starting the gateway")
        done.not_running = near.call(restoring.start, near.policy, name)
    return done


def _how_it_stands(deployed: DeployedStack) -> str:
    try:
        sites = [deployment.site for deployment in deployed.deployments]
        if any(site.call(home.is_being_restored, site.policy) for site in sites):
            return f"The restore could NOT be taken back yet. Run `hermes-stacks up {deployed.name}`."
        if not deployed.plan.stack.gateway:
            return "Nothing was restored."
        runs = sites[0].call(running.gateway_state, sites[0].policy) == "active"
        return f"Nothing was restored, and the gateway {'runs' if runs else 'is NOT running'}."
    except StackError:
        return "The host takes an unfinished restore back by itself."


def restore(
    deployed: DeployedStack, source: Path | str, made_of: str, progress: Callable[[str], None]
) -> Restored:
    """Restores a backup into the stack, wholly or not at all. `source` is a file or a snapshot's id."""
    if isinstance(source, Path):
        progress("Checking the backup")
        _check_file(deployed, source, made_of)
    else:
        source = _full_id(deployed, source, made_of)
    name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:4]}"
    sites = [deployment.site for deployment, _ in places_of(deployed, must_be_up=True)]
    on_wait, done = partial(progress, "Waiting for another update of this stack"), None
    try:
        with ExitStack() as held:
            for site in sites:
                held.enter_context(site.holding(on_wait, transaction.hold, site.policy))
            done = _put_in_place(deployed, name, source, progress)
            for site in reversed(sites):
                site.call(restoring.commit, site.policy, name)
    except StackError as error:
        unknown = "It is NOT known whether the restore took effect. Run it again."
        stands = unknown if done else _how_it_stands(deployed)
        raise type(error)(f"{printable(str(error))}\n{stands}") from None
    return done
