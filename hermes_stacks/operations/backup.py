"""Saves what outlives `destroy`, the workspace and the agent's memory, and puts it back."""

from collections.abc import Callable
from pathlib import Path

from hermes_stacks.errors import UsageError
from hermes_stacks.hosts import backups
from hermes_stacks.hosts.backups import Place
from hermes_stacks.onhost import running
from hermes_stacks.operations.standing import Standing


def _places(standing: Standing, *, must_be_up: bool) -> dict[str, Place]:
    places = {}
    for foothold in standing.footholds:
        if not (foothold.is_up if must_be_up else foothold.claim):
            raise standing.not_up(foothold)
        for kind, folder in foothold.claim["paths"].items():
            part = "memory" if kind == "home" else kind
            # After a failed update, the claim names a workspace that the agent never moved to.
            folder = (part == "workspace" and standing.workspace) or folder
            places[part] = Place(foothold.site, foothold.python, folder, foothold.tmp)
    return places


def back_up(standing: Standing, path: Path, warn: Callable[[str], None]) -> list[str]:
    """Returns the parts that were saved."""
    places = _places(standing, must_be_up=False)
    for part in backups.back_up(standing.name, places, path):
        warn(f"Files of the {part} kept changing while they were read, and may be saved half-written.")
    return list(places)


def restore(
    standing: Standing, path: Path, made_of: str, *, tell: Callable[[str], None], warn: Callable[[str], None]
) -> list[str]:
    """Returns the parts that were restored."""
    parts = backups.parts_of(path, made_of)
    places = _places(standing, must_be_up=True)
    if missing := [part for part in parts if part not in places]:
        raise UsageError(
            f"The backup has a {missing[0]}, and {standing.name} has none on its host. Nothing was changed."
        )
    site = standing.hermes.site
    was_running = bool(site.account) and site.call(running.gateway_state, site.policy) == "active"
    if was_running:
        site.call(running.stop_gateway, site.policy)
        warn("The gateway is stopped until the restore has succeeded, or until `up`.")
    for folder in backups.restore({part: places[part] for part in parts}, path):
        tell(f"What was in the way is now in {folder}")
    if was_running:
        site.call(running.start_gateway, site.policy, places["memory"].folder)
    return parts
