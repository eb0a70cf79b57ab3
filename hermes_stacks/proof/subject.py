"""A stack as it stands on its hosts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims, files, hermes
from hermes_stacks.plan.planner import Plan, make_plan, problems
from hermes_stacks.project.loading import context_of
from hermes_stacks.proof.request import Request


@dataclass(frozen=True)
class Subject:
    request: Request
    plan: Plan
    site: Site
    python: str
    """The host's own."""
    hermes: dict[str, str]
    """Its `command`, `python`, `version` and `source`. Empty where there is none."""

    @classmethod
    def of(cls, request: Request) -> Self:
        context = context_of(request.name, request.values, Path(request.project), request.digests)
        site, facts = Site.of(context.stack.host, context.layout, request.owner).resolved()
        record = site.call(claims.record_of, site.policy, site.owner)
        if not (record and record["active"]):
            raise StackError(
                f"{request.name} is not up on {site.host}. Run `hermes-stacks up {request.name}`."
            )
        context = replace(context, login_home=facts["home"])
        if context.stack.image and context.stack.image.push:
            pushed = site.call(files.read_json, f"{site.policy}/image.json")
            context = replace(context, pushed_image=pushed and pushed["reference"])
        found = site.call(hermes.locate, make_plan(context).hermes_command, site.account)
        context = replace(context, host_version=found.get("version"))
        if refused := problems(context):
            raise StackError(f"The host has Hermes {found.get('version')}.\n{InvalidStack(refused)}")
        return cls(request, make_plan(context), site, facts["python"], found)

    @property
    def target(self) -> Site | None:
        target = self.plan.sandbox.target
        return Site.of(target.host, target.layout, self.site.owner) if target else None

    @property
    def files(self) -> HomeFiles:
        plan = self.plan
        contents = (plan.config, plan.env, plan.secret_env, plan.policy_files)
        return HomeFiles(self.site, plan.name, plan.layout.home, self.python, *contents)
