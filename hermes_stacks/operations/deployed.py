"""A stack as it stands on its hosts, found without the engine, its state or its key."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.update import claims, generations, running
from hermes_stacks.hosts.answers import claim_in, refusing
from hermes_stacks.hosts.generation import NO_RECORD, Generation, needs_an_update
from hermes_stacks.hosts.provisioner import Provisioner
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan, make_plan
from hermes_stacks.project.project import Project
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, with_home
from hermes_stacks.trees import Tree


def renamed(finding: str, owner: str, *, is_up: bool, purging: bool = False) -> StackError:
    """Returns the error for a stack whose `owner` has a different project name than Pulumi.yaml."""
    project, _, name = owner.partition("/")
    steps = [step for step, is_needed in (("destroy", is_up), ("purge", purging)) if is_needed]
    commands = " and ".join(f"`hermes-stacks {step} {name}`" for step in steps)
    return StackError(
        f"{finding}, but Pulumi.yaml gives this project another name, so nothing was changed. If that stack "
        f"is yours, put `name: {project}` back in Pulumi.yaml. Then {commands} can remove it."
    )


@dataclass(frozen=True)
class HostDeployment:
    """What a stack has on one host."""

    site: StackHost
    python: str
    data: str
    tmp: str
    claim: Tree
    """The host's record of the claim, or {}. An edited stack file cannot redirect its paths."""
    stranded: Tree
    """A claim that may be this stack's, made while the project had another name."""

    @property
    def is_up(self) -> bool:
        return bool(self.claim.get("active"))

    def refuse_stranded(self, *, purging: bool = False) -> None:
        """Raises if the host has this stack under another project name.

        A stack that was destroyed counts only when `purging`.
        """
        claim = self.stranded
        if claim and (claim["active"] or purging):
            state = "is up, with its secrets," if claim["active"] else "has its files"
            finding = f"{claim['owner']} {state} on {self.site.host} ({', '.join(claim['paths'].values())})"
            raise renamed(finding, claim["owner"], is_up=claim["active"], purging=purging)


@dataclass(frozen=True)
class DeployedStack:
    """A stack as it stands on its hosts. Each host is asked once, when it is first needed."""

    project: Project
    context: Context
    """From the stack file, without digests."""

    @classmethod
    def load(cls, project: Project, name: str) -> Self:
        """Reads the stack's file. Its local sources, such as an image's archive, may be gone."""
        return cls(project, project.load(name, sources=False).context)

    @property
    def name(self) -> str:
        return self.context.name

    @cached_property
    def generation(self) -> Generation | None:
        """The current generation, or None if there is none or the stack is not up."""
        site = self.hermes.site
        record = site.call(generations.current_record, site.policy)
        return Generation.read(record, site.policy) if record and self.hermes.is_up else None

    @cached_property
    def plan(self) -> Plan:
        """The plan in force. Without a usable record on the host, it is the stack file's."""
        stated = make_plan(self.context)
        if self.hermes.is_up:
            with suppress(StackError):
                return self.generation.plan.reached_as(stated).plan() if self.generation else stated
        return stated

    @cached_property
    def hermes(self) -> HostDeployment:
        """The deployment on the host that runs Hermes."""
        return self._deployment(self.context.stack.host, self.context.layout)

    @cached_property
    def deployments(self) -> list[HostDeployment]:
        """The deployment on Hermes's host, and then that on the SSH target, if there is one."""
        target = self.plan.sandbox.target
        return [self.hermes, *([self._deployment(target.host, target.layout)] if target else [])]

    @property
    def workspace(self) -> str:
        """The workspace of the generation in force, or "" if unknown. An SSH target is asked itself."""
        with suppress(StackError):
            if self.plan.sandbox.target:
                far = self.deployments[-1]
                roles = Provisioner(far.site, far.python, lambda _: None).kept().roles
                accounts = [role.variables for role in roles if role.name == "hermes_account"]
                return str(accounts[0].get("workspace", "")) if accounts else ""
            if self.generation and self.generation.plan.plan().stack.backend == self.plan.stack.backend:
                return self.plan.workspace
        return ""

    def require_up(self) -> StackHost:
        """Returns the host that runs Hermes, or raises if the stack is not up there."""
        if not self.hermes.is_up:
            raise self.not_up(self.hermes)
        return self.hermes.site

    def entrance(self) -> StackHost:
        """Returns the host on which to start Hermes or a sandbox.

        Raises unless the stack is up and proven: nothing is started on files that have no proof.
        """
        site, name = self.require_up(), self.name
        if site.call(running.stamp_state, site.policy) == "missing":
            raise StackError(
                f"The sandbox of {name} is not proven, so nothing was started. Run `hermes-stacks up {name}`."
            )
        if reason := self.generation.void_because if self.generation else NO_RECORD:
            raise needs_an_update(name, reason)
        return site

    def _deployment(self, host: Host, layout: Layout) -> HostDeployment:
        site, facts = StackHost.of(host, layout, f"{self.project.name}/{self.name}").resolved()
        data, tmp = with_home([layout.data, layout.tmp], facts["home"])
        with refusing(f"{site.policy}/{claims.RECORD} on {host}", "Delete that file, and run `up` again."):
            claim = claim_in(site.call(claims.record_at, site.policy), has_home=bool(layout.home))
        if not claim or claim["owner"] == site.owner:
            return HostDeployment(site, facts["python"], data, tmp, claim, {})
        ours, theirs = claims.origin_of(self.project.salt(self.name)), claim.get("origin")
        is_another_teams = ours and theirs and ours != theirs
        return HostDeployment(site, facts["python"], data, tmp, {}, {} if is_another_teams else claim)

    def not_up(self, deployment: HostDeployment) -> StackError:
        advice = f"Run `hermes-stacks up {self.name}` first."
        if owner := deployment.stranded.get("owner"):
            advice = f"If {owner} there is yours, put `name: {owner.partition('/')[0]}` back in Pulumi.yaml."
        return StackError(f"{self.name} is not up on {deployment.site.host}. {advice}")
