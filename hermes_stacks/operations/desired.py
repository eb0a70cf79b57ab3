"""What a stack is to become, and what it takes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from hermes_stacks.host_agent.system.machine import Facts
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.home_files import OurKeys
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.stored import StoredPlan


@dataclass(frozen=True)
class DesiredState:
    plan: StoredPlan
    secrets: Mapping[str, str] = field(repr=False)
    machine: Facts
    target_machine: Facts | None = None
    sources: Collection[str] = ()
    """The paths that may be uploaded."""
    rollback_target: Generation | None = None
    """The earlier generation that this is, in a rollback."""
    written_before: OurKeys = field(default_factory=OurKeys)
    """What the last update wrote, for a host that has no record of it."""
    proven_image: str = ""
    """The id that the image must have, since another stack or host has proven that one."""
    has_moved: bool = False
    """Whether `move` has just started the agent on this very plan, so that it needs no restart."""

    def target_site(self, site: StackHost) -> StackHost | None:
        if not ((target := self.plan.sandbox.target) and self.target_machine):
            return None
        return replace(
            StackHost.of(target.host, target.layout, site.owner), machine=self.target_machine["id"]
        )
