"""What each role costs a running agent. A role declares that in its `meta/update.yml`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import yaml

from hermes_stacks.assets import ROLES


@dataclass(frozen=True)
class RoleTraits:
    """How a change of a role affects a running agent.

    The defaults are the safe ones: the gateway is stopped for any change of the role.
    """

    downloads: bool = False
    """It only adds something beside what runs, so it is applied ahead of a stop."""
    beside: Sequence[str] = ()
    """Roles whose download it runs beside, in a second play. It must need no role, and none may need it."""
    live: bool = False
    """It can be applied under a running agent."""
    live_removal: bool = False
    """It can be removed under a running agent."""
    restarts: bool = False
    """It restarts something that a running turn may be using, so turns finish first."""


@cache
def traits_of(role: str) -> RoleTraits:
    file = ROLES / role / "meta/update.yml"
    return RoleTraits(**yaml.safe_load(file.read_text())) if file.exists() else RoleTraits()
