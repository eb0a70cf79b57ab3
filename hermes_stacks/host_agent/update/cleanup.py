"""Deletes old generations, and the images and installations that only they needed. It touches no data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import PlanRecord
from hermes_stacks.host_agent.system import files, locks, processes
from hermes_stacks.host_agent.system.deletion import mounts_in, remove_tree
from hermes_stacks.host_agent.update import claims, generations, own_archive, running
from hermes_stacks.host_agent.update.generations import IMAGE_ID

_IMAGES = ".images"  # the ids of all that the stack has used, also in updates that failed
# In the software folder: the file that each kind of installation gets last.
_MARKS = (
    *(f"{kind}/*/.complete" for kind in ("hermes", "broker", "apprise", "uv")),
    "browser/*/agent-browser",
)


def _used_images(policy: Path) -> set[str]:
    return set((files.read_text(policy / _IMAGES) or "").split())


def _kept_images(policy: Path) -> set[str]:
    places = [policy, *policy.glob(f"{generations.FOLDER}/*")]
    return {each for place in places for each in (files.read_text(place / IMAGE_ID) or "").split()}


def _note_images(policy: Path, ids: set[str]) -> None:
    if ids != _used_images(policy):
        files.write_together({policy / _IMAGES: ("".join(f"{each}\n" for each in sorted(ids)), 0o600)})


def note_image(policy: str, image_id: str) -> None:
    _note_images(Path(policy), {*_used_images(Path(policy)), *_kept_images(Path(policy)), *image_id.split()})


def _stacks_beside(policy: Path) -> list[Path]:
    return [record.parent for record in policy.parent.glob(f"*/{claims.RECORD}")]


def _remove_images(policy: Path, account: str | None, sharing: list[Path]) -> None:
    """Removes the stack's old images, except those that a stack in `sharing` still needs.

    `sharing` has the stacks that may use the same engine.
    """
    needed = {each for stack in sharing for each in _kept_images(stack)}
    if old := sorted(_used_images(policy) - needed):
        gone = running.entered(str(policy), account, [f"{policy}/docker", "remove-images", *old])[0]
        _note_images(policy, _used_images(policy) - set(gone.split()))


def _installed_by(variables: Mapping[str, Any]) -> Iterator[str]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _installed_by(value)
        elif name in ("prefix", "driver") and isinstance(value, str):
            yield value


def _needed_paths(policy: Path) -> Iterator[str]:
    """Yields a path in each installation that the stack runs, has begun to install, or can roll back to."""
    if entry := files.read_json(policy / "enter.json"):
        yield entry["hermes"]
    roles: list[Mapping[str, Any]] = [*claims.applied_roles(str(policy))]
    for record in generations.records(str(policy)):
        yield record["plan"]["hermes_command"]
        roles += PlanRecord.of(record).roles
    yield from (path for role in roles for path in _installed_by(role["variables"]))


def _remove_installations(policy: Path, software: str) -> None:
    if not (installed := [mark.parent for pattern in _MARKS for mark in Path(software).glob(pattern)]):
        return
    used = [Path(path).resolve() for stack in _stacks_beside(policy) for path in _needed_paths(stack)]
    unused = [each for each in installed if not any(path.is_relative_to(each.resolve()) for path in used)]
    commands = "".join(processes.read(process.name, "cmdline") for process in Path("/proc").glob("[0-9]*"))
    for installation in (each for each in unused if f"{each}/" not in commands):
        if not (installation.is_symlink() or mounts_in(installation)):  # which somebody else has put there
            remove_tree(installation)


def tidy(policy: str, account: str | None, software: str) -> None:
    """Deletes the archives, generations, images and installations that are no longer needed.

    What stacks share stays while another's update runs, since no record names yet what that fetched.
    """
    own_archive.remove_unused(policy)
    generations.prune(policy)
    own = Path(policy)
    guard = files.read_json(own / "docker.json") or {}
    if guard.get("rootless"):
        _remove_images(own, account, [own])
    with locks.locked(own.parent / ".playbook.lock", wait=False) as is_free:
        if is_free and not any((stack / generations.TRANSACTION).exists() for stack in _stacks_beside(own)):
            if guard and not guard["rootless"]:
                _remove_images(own, account, _stacks_beside(own))
            _remove_installations(own, software)
