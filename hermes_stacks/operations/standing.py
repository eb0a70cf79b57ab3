"""A stack as it stands on its hosts, found without the engine, its state or its key."""

from dataclasses import dataclass
from functools import cached_property

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import StackError
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims
from hermes_stacks.plan.planner import Plan, make_plan
from hermes_stacks.project.project import Project
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, with_home
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class Foothold:
    """What a stack has on one host."""

    site: Site
    python: str
    data: str
    tmp: str
    claim: Tree
    """Empty where the host has none. An edited stack file cannot redirect its paths."""

    @property
    def is_up(self) -> bool:
        return bool(self.claim.get("active"))


@dataclass(frozen=True)
class Standing:
    """A host is asked when it is first needed, and once."""

    project: Project
    context: Context
    """From the stack file, without digests."""

    @property
    def name(self) -> str:
        return self.context.name

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.context)

    @cached_property
    def hermes(self) -> Foothold:
        """On the host that runs Hermes."""
        return self._foothold(self.context.stack.host, self.context.layout)

    @cached_property
    def footholds(self) -> list[Foothold]:
        """On Hermes's host, and then on an SSH target."""
        target = self.plan.sandbox.target
        return [self.hermes, *([self._foothold(target.host, target.layout)] if target else [])]

    def _foothold(self, host: Host, layout: Layout) -> Foothold:
        site, facts = Site.of(host, layout, f"{self.project.name}/{self.name}").resolved()
        data, tmp = with_home([layout.data, layout.tmp], facts["home"])
        claim = site.call(claims.record_of, site.policy, site.owner) or {}
        return Foothold(site, facts["python"], data, tmp, claim)

    def not_up(self, foothold: Foothold) -> StackError:
        return StackError(
            f"{self.name} is not up on {foothold.site.host}. Run `hermes-stacks up {self.name}` first."
        )
