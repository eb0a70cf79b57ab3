"""Saves what outlives `destroy`: the workspace and the agent's memory."""

import gzip
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.host_agent.backup import archive, backups
from hermes_stacks.host_agent.backup.archive import Damaged, Reader
from hermes_stacks.host_agent.backup.packing import folders_of
from hermes_stacks.host_agent.backup.tar_stream import chunks_of
from hermes_stacks.operations.deployed import DeployedStack, HostDeployment
from hermes_stacks.services.backup import id_kind
from hermes_stacks.trees import Tree

Places = list[tuple[HostDeployment, dict[str, str]]]


def places_of(deployed: DeployedStack, *, must_be_up: bool) -> Places:
    """Lists the stack's hosts, each with the folder of every backup part that it has."""
    places = []
    for deployment in deployed.deployments:
        if not (deployment.is_up if must_be_up else deployment.claim):
            raise deployed.not_up(deployment)
        paths = dict(deployment.claim["paths"])
        # After a failed update, the claim names a workspace that the agent never moved to.
        if "workspace" in paths and deployed.workspace:
            paths["workspace"] = deployed.workspace
        places.append((deployment, folders_of(paths)))
    return places


def scratch_of(deployment: HostDeployment) -> str:
    return deployment.data if deployment.site.account else deployment.tmp


def joined(
    name: str, places: Places, parts_at: Callable[[HostDeployment, dict[str, str]], Iterator[bytes]]
) -> Iterator[bytes]:
    """Yields one backup from the parts of each host. Each compresses its own, as gzip allows."""
    yield gzip.compress(archive.beginning(name, (part for _, each in places for part in each)))
    for deployment, folders in places:
        yield from parts_at(deployment, folders)
    yield gzip.compress(archive.END)


def _backup_of(deployed: DeployedStack) -> Iterator[bytes]:
    def parts_at(deployment: HostDeployment, folders: dict[str, str]) -> Iterator[bytes]:
        site, ids = deployment.site, id_kind(deployed.context, deployed.plan.sandbox)
        return site.download(
            backups.send_parts, site.policy, folders, site.account, scratch_of(deployment), ids
        )

    return joined(deployed.name, places_of(deployed, must_be_up=False), parts_at)


def _notes(chunks: Iterator[bytes]) -> dict[str, Tree]:
    try:
        return Reader(chunks).checked().notes
    except Damaged:
        raise StackError(
            "The backup could not be read back, so it cannot be trusted. Run it again."
        ) from None


def stream(deployed: DeployedStack, out: IO[bytes]) -> dict[str, Tree]:
    """Writes a backup to `out`, checking it as it passes. Returns the notes of each part."""

    def written() -> Iterator[bytes]:
        for chunk in _backup_of(deployed):
            out.write(chunk)
            yield chunk
        out.flush()

    return _notes(written())


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Yields a private file, which gets the name only if the block ends well."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and was left alone. Name a new file.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.rename(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def save(deployed: DeployedStack, path: Path) -> dict[str, Tree]:
    """Saves a backup to a new file, reads it back, and returns the notes of each part."""
    with new_file(path) as file:
        file.writelines(_backup_of(deployed))
        file.seek(0)
        return _notes(chunks_of(file))


def snapshots_of(deployed: DeployedStack) -> list[Tree]:
    """Lists the snapshots in the stack's repository, the oldest first, including those of other stacks."""
    site = deployed.require_up()
    return [
        {
            "id": each["id"],
            "time": each["time"],
            "host": each["hostname"],
            "of": next((tag.removeprefix("stack=") for tag in each["tags"] if tag.startswith("stack=")), ""),
        }
        for each in site.call(backups.snapshots, site.policy)
    ]


def snapshot_now(deployed: DeployedStack) -> Tree:
    site = deployed.require_up()
    return site.upload(None, backups.save_now, site.policy)
