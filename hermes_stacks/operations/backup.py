"""Saves what outlives `destroy`: the workspace and the agent's memory."""

import gzip
import os
import tempfile
from collections.abc import Iterator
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


def places_of(deployed: DeployedStack, *, must_be_up: bool) -> list[tuple[HostDeployment, dict[str, str]]]:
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


def _backup_of(deployed: DeployedStack) -> Iterator[bytes]:
    """Yields the stack's backup in chunks.

    gzip streams may be joined, so each host compresses its own parts.
    """
    places = places_of(deployed, must_be_up=False)
    yield gzip.compress(archive.beginning(deployed.name, (part for _, each in places for part in each)))
    ids = id_kind(deployed.context, deployed.plan.sandbox)
    for deployment, folders in places:
        site = deployment.site
        scratch = deployment.data if site.account else deployment.tmp
        yield from site.download(backups.send_parts, site.policy, folders, site.account, scratch, ids)
    yield gzip.compress(archive.END)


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


def save(deployed: DeployedStack, path: Path) -> dict[str, Tree]:
    """Saves a backup to a new file, and returns the notes of each part.

    The file gets its name only once it has been read back.
    """
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and was left alone. Name a new file.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with open(descriptor, "w+b") as file:
            file.writelines(_backup_of(deployed))
            file.seek(0)
            os.fsync(descriptor)
            notes = _notes(chunks_of(file))
        os.rename(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return notes


def _scheduling(deployed: DeployedStack) -> HostDeployment:
    if not deployed.hermes.is_up:
        raise deployed.not_up(deployed.hermes)
    return deployed.hermes


def snapshots_of(deployed: DeployedStack) -> list[Tree]:
    """Lists the snapshots in the stack's repository, the oldest first, including those of other stacks."""
    site = _scheduling(deployed).site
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
    site = _scheduling(deployed).site
    return site.upload(None, backups.save_now, site.policy)
