"""What a proof is about: a generation, and the hosts that it stands on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.update import claims
from hermes_stacks.host_agent.update.generations import IMAGE_ID
from hermes_stacks.hosts.generation import NO_RECORD, Generation, needs_an_update
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.changes import stack_changes
from hermes_stacks.plan.planner import Plan, make_plan, problems
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.loading import context_of
from hermes_stacks.proof.request import Request

_ON_HOSTS = ("digests", "roles", "target_roles", "config", "env", "secret_env", "policy_files")


def _differences(generation: Generation, stated: StoredPlan) -> list[str]:
    """Says how the generation differs from the stack file, if that changes anything on a host."""
    if all(getattr(generation.plan, part) == getattr(stated, part) for part in _ON_HOSTS):
        return []
    what = (
        ", ".join(stack_changes(generation.plan, stated))
        or "what this version of hermes-stacks generates from it"
    )
    return [f"generation {generation.number} differs from the stack file in {what}"]


@dataclass(frozen=True)
class Subject:
    request: Request
    site: StackHost
    python: str
    """The host's own Python."""
    plan: Plan
    image_id: str
    hermes: dict[str, str]
    """Its `command`, `python`, `version` and `source`. Empty where there is none."""
    differences: list[str]
    """How the generation differs from the stack file."""

    @classmethod
    def of(cls, request: Request) -> Self:
        context = context_of(request.name, request.values, Path(request.project), request.digests)
        site, facts = StackHost.of(context.stack.host, context.layout, request.owner).resolved()
        site, python = replace(site, view=request.view), facts["python"]
        if request.candidate:
            candidate = Generation.model_validate(request.candidate)
            found = located_hermes(site, candidate.plan.hermes_command)
            return cls(request, site, python, candidate.plan.plan(), candidate.prepared.image_id, found, [])

        if not (site.call(claims.record_of, site.policy, site.owner) or {}).get("active"):
            name = request.name
            raise StackError(f"{name} is not up on {site.host}. Run `hermes-stacks up {name}`.")
        context = replace(context, login_home=facts["home"])
        observed = Observation.of(site, context.layout.home)
        current = observed.generation
        if reason := current.void_because if current else observed.stamp != "missing" and NO_RECORD:
            raise needs_an_update(request.name, reason)
        if current:
            digests = request.digests or current.plan.digests
            facts_then = {
                name: getattr(current.plan, name)
                for name in ("pushed_image", "files", "picked_ports", "wall_obstacle")
            }
            context = replace(context, digests=digests, **facts_then)
        command = (current.plan if current else make_plan(context)).hermes_command
        found = located_hermes(site, command)
        context = replace(context, host_version=found.get("version"))
        if refused := problems(context):
            raise StackError(f"The host has Hermes {found.get('version')}.\n{InvalidStack(refused)}")
        plan = stated = make_plan(context)
        if not current:
            image_id = observed.files.get(f"{site.policy}/{IMAGE_ID}", {}).get("text", "").strip()
            return cls(request, site, python, plan, image_id, found, [])
        # Where the host's own Hermes has changed since, the record's plan is for another one.
        if context.stack.install or current.plan.host_version == context.host_version:
            plan = current.plan.reached_as(stated).plan()
        differences = _differences(current, StoredPlan.of(stated, request.values))
        return cls(request, site, python, plan, current.prepared.image_id, found, differences)

    @property
    def stated(self) -> Context:
        """The plan's context with the project's current folder, which the generation may not know."""
        return replace(self.plan.context, project=str(Path(self.request.project).resolve()))

    @property
    def target(self) -> StackHost | None:
        target = self.plan.sandbox.target
        return StackHost.of(target.host, target.layout, self.site.owner) if target else None

    @property
    def files(self) -> HomeFiles:
        return HomeFiles(self.site, self.plan, self.python, self.image_id)

    def findings(self, topic: str) -> list[str]:
        return list(map(sentence, self.observed.faults[topic]))

    @cached_property
    def observed(self) -> Observation:
        return Observation.of(self.site, self.plan.layout.home, with_faults=True)
