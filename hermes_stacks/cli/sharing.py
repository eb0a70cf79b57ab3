"""Stacks that use one place at a provider, which each needs for itself. On one host, the claim refuses it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import StackError
from hermes_stacks.hosts.site import Site
from hermes_stacks.project.loading import StackFile
from hermes_stacks.trees import Tree

if TYPE_CHECKING:  # httpx is slow to import
    from hermes_stacks.clouds import Leftover
    from hermes_stacks.clouds.account import CloudAccount


def _other_users(
    selection: Selection, name: str, scopes: Collection[str]
) -> Iterator[tuple[str, str | None]]:
    """Each other stack of the project that is up in one of `scopes`. None is a scope that is unknown."""
    backend = selection.file(name).context.stack.backend
    for other, file in selection.loaded.items() if scopes else ():
        if other == name or (isinstance(file, StackFile) and file.context.stack.backend != backend):
            continue
        try:
            theirs = selection.engine(other).outputs().get("cloud_scopes", ())
        except StackError:  # its key may be with someone else
            yield other, None
        else:
            yield from ((other, scope) for scope in theirs if scope in scopes)


def shared_scope_notices(selection: Selection, name: str, outputs: Tree) -> list[str]:
    scopes = outputs.get("exclusive_scopes", ())
    if any("[secret]" in scope for scope in scopes):  # the engine's events mask Vercel's project id
        scopes = selection.engine(name).outputs()["exclusive_scopes"]
    return [
        f"{name} and {other} share {scope}, so each can use or delete the other's sandbox. Give each its own."
        for other, scope in _other_users(selection, name, scopes)
        if scope
    ]


def sort_leftovers(
    cloud: "CloudAccount", site: Site, selection: Selection, name: str
) -> tuple[list["Leftover"], list[str]]:
    """What `purge` may delete at the provider, and a line for each thing that stays."""
    from hermes_stacks.clouds import RefusedError

    if selection.engine(name).has_resources():
        return [], [f"whatever is at the provider, since {name} is up on another host"]
    exclusive, kept = selection.file(name).context.stack.cloud.exclusive, []
    try:
        scopes = cloud.scopes(cloud.validate()) if exclusive else []
        for other, scope in _other_users(selection, name, scopes):
            exclusive = False
            reason = f"which is up in {scope} too" if scope else "whose state cannot be read"
            kept.append(f"whatever may be {other}'s, {reason}")
        found = cloud.leftovers(site, exclusive=exclusive)
    except RefusedError as error:  # revoking the credential is a usual step of offboarding
        return [], [f"whatever is at the provider, which could not be listed. {error}"]
    kept += [f"{left.description}: {left.reason}" for left in found if not left.ours]
    return [left for left in found if left.ours], kept
