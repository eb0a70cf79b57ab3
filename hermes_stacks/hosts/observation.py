"""How a stack stands on its host. Drift, updates and the proof all read this one answer."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import TypeAdapter

from hermes_stacks.backends.base import Role
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import observation, running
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
    connected: list[str]
    """The platforms, by Hermes's names for them."""

    @classmethod
    def of(cls, site: Site, home: str, *, with_roles: bool = False) -> Self:
        found = site.call(observation.take, site.policy, home, site.account, with_roles)
        found["generation"] = found["generation"] and Generation.read(found["generation"], site.policy)
        found["roles"] = TypeAdapter(list[Role]).validate_python(found["roles"])
        return cls(**found)

    def unconnected(self, gateway: Gateway, policy: str) -> list[str]:
        """A warning, if the gateway lacks any of its platforms."""
        lacking = " or ".join(name for name in gateway.hermes_names if name not in self.connected)
        reason = f"For the reason, run: journalctl -u {running.gateway_unit(policy)}"
        return (
            [f"The gateway is NOT connected to {lacking}, so nobody is answered there. {reason}"]
            if lacking
            else []
        )
