"""How a stack stands on its host. Drift, updates and the proof all read this one answer."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import TypeAdapter

from hermes_stacks.backends.base import Role
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import observation
from hermes_stacks.onhost.gateway_state import unconnected
from hermes_stacks.spec.gateway import Gateway

FoundFiles = dict[str, dict[str, str]]
"""The `text` and the `ownership` of each regular file, by its path."""


@dataclass(frozen=True)
class Observation:
    generation: Generation | None
    """The current one. None before the first proof, and where an earlier release last ran `up`."""
    numbers: list[int]
    roles: list[Role]
    """Those that were last begun."""
    files: FoundFiles
    snapshot: dict[str, str]
    stamp: Literal["current", "outdated", "missing"]
    gateway: str
    """As `systemctl is-active` says."""
    paused: bool
    platforms: dict[str, dict[str, str]]
    """The `state` and `reason` of each that the running gateway has, by Hermes's name for it."""
    sandboxes: dict[str, str]
    """What is wrong with the live ones."""
    faults: dict[str, dict[str, str]]
    """By topic, what is wrong with each thing that was tried out."""

    @classmethod
    def of(cls, site: Site, home: str, *, with_roles: bool = False, with_faults: bool = False) -> Self:
        found = site.call(observation.take, site.policy, home, site.account, with_roles, with_faults)
        found["generation"] = found["generation"] and Generation.read(found["generation"], site.policy)
        found["roles"] = TypeAdapter(list[Role]).validate_python(found["roles"])
        return cls(**found)

    def unconnected(self, gateway: Gateway) -> dict[str, str]:
        """The reason for each platform that the gateway lacks."""
        return {} if self.paused else unconnected(gateway.hermes_names, self.platforms)
