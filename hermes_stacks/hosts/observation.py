"""How a stack stands on its host. Drift, updates and the proof all read this one answer."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import TypeAdapter

from hermes_stacks.backends.base import Role
from hermes_stacks.host_agent.observe import observation
from hermes_stacks.host_agent.observe.gateway_state import unconnected
from hermes_stacks.host_agent.protocol import Finding
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.hosts.generation import Generation, roles_in
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.gateway import Gateway
from hermes_stacks.trees import Tree

FoundFiles = dict[str, dict[str, str]]
"""The `text` and the `ownership` of each regular file, by its path."""


@dataclass(frozen=True)
class Observation:
    generation: Generation | None
    """The current one. None before the first proof, and where the host has no record."""
    numbers: list[int]
    roles: list[Role]
    """The roles that were last begun on the host."""
    files: FoundFiles
    snapshot: dict[str, str]
    stamp: Literal["current", "outdated", "missing"]
    gateway: str
    """As `systemctl is-active` says."""
    paused: bool
    platforms: dict[str, dict[str, str]]
    """The `state` and `reason` of each that the running gateway has, by Hermes's name for it."""
    sandboxes: list[Finding]
    """What is wrong with the live ones."""
    faults: dict[str, list[Finding]]
    """What the probes found, by topic."""

    @classmethod
    def of(
        cls, site: StackHost, home: str, *, with_roles: bool = False, with_faults: bool = False
    ) -> "Observation":
        found = site.call(observation.take, site.policy, home, site.account, with_roles, with_faults)
        return cls.read(site, found)

    @classmethod
    def read(cls, site: StackHost, found: Tree) -> "Observation":
        """Validates the host's answer, and returns it as an observation."""
        with answer_of(site.host):
            record, roles = found["generation"], roles_in(found["roles"], site.policy)
            generation = None if record is None else Generation.read(record, site.policy)
            return _adapter().validate_python(found | {"generation": generation, "roles": roles})

    def unconnected(self, gateway: Gateway) -> dict[str, str]:
        """Returns the reason for each platform that the gateway is not connected to."""
        return {} if self.paused else unconnected(gateway.hermes_names, self.platforms)


@cache
def _adapter() -> TypeAdapter[Observation]:
    return TypeAdapter(Observation)
