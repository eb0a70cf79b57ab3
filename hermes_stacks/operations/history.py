"""A stack's generations, and the way back to one. They need the host alone: no engine, state or key."""

import json
from collections.abc import Callable
from contextlib import chdir

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, StackError, UsageError
from hermes_stacks.hermes.compare import parse_env
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import claims, generations
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.hosts.generation import FORMAT, Generation
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update import update
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.source_links import link_problems
from hermes_stacks.proof.results import Report
from hermes_stacks.trees import Tree


def generations_of(standing: DeployedStack) -> list[Generation]:
    """The oldest first."""
    site = standing.hermes.site
    if not standing.hermes.is_up:
        raise standing.not_up(standing.hermes)
    if not standing.generation:
        raise StackError(f"{standing.name} has no generation yet. Run `hermes-stacks up {standing.name}`.")
    return [Generation.read(record, site.policy) for record in site.call(generations.records, site.policy)]


def chosen(standing: DeployedStack, number: int | None) -> Generation:
    """By default, the one that the current one replaced."""
    kept = {generation.number: generation for generation in generations_of(standing)}
    assert standing.generation
    if number is None and not (number := standing.generation.replaced):
        raise UsageError(f"{standing.name} has no generation before {standing.generation.number}.")
    if number not in kept:
        raise UsageError(f"{standing.name} has no generation {number}. It has {', '.join(map(str, kept))}.")
    plan = kept[number].plan.reached_as(make_plan(standing.context))
    if plan.sandbox.target and plan.plan().workspace != kept[number].plan.plan().workspace:
        raise UsageError(
            f"Generation {number} has another workspace. Put that in the stack file and run `up`."
        )
    if bool(plan.sandbox.target) != bool(standing.plan.sandbox.target):
        raise UsageError(
            f"Generation {number} has another backend. Change the stack file and run `up` instead."
        )
    site = standing.hermes.site
    site.call(claims.require_free, site.policy, number)
    return kept[number].model_copy(update={"plan": plan})


def _facts_now(site: StackHost, context: Context) -> Tree:
    """Those that `up` asks the host for, and that may have changed since a generation was made."""
    facts: Tree = {}
    if not context.stack.install:
        facts["host_version"] = located_hermes(site, "hermes").get("version")
    if context.may_lack_wall:
        facts["wall_obstacle"] = site.call(machine.wall_obstacle, site.host.sudo)
    return facts


def planned_again(standing: DeployedStack, generation: Generation) -> Generation:
    """With a plan by today's code. The stored one may be an earlier release's, and is the host's word."""
    site, stored = standing.hermes.site, generation.plan
    with answer_of(site.host):
        stored = StoredPlan.model_validate(dict(stored) | _facts_now(site, stored.plan().context))
    try:
        plan = stored.planned_again(make_plan(standing.context))
    except InvalidStack as error:
        raise UsageError(
            f"Generation {generation.number} has settings that this hermes-stacks refuses. Change the stack "
            f"file and run `up` instead.\n{error}"
        ) from None
    return generation.model_copy(update={"plan": plan, "format": FORMAT})


def secrets_of(standing: DeployedStack, generation: Generation) -> dict[str, str]:
    site = standing.hermes.site

    def kept(name: str) -> str:
        return site.call(generations.kept_file, site.policy, generation.number, name)

    with answer_of(site.host):
        env, plan = parse_env(kept(".env")), generation.plan.plan()
        found = {name: env.get(variable) for variable, name in plan.secret_env.items()}
        for file, names in plan.secret_files.items():
            found |= dict.fromkeys(names) | json.loads(kept(file) or "{}")
    if lacking := [name for name, value in found.items() if value is None]:
        raise StackError(f"The host's copy of generation {generation.number} has lost {lacking[0]}.")
    return {name: str(value) for name, value in found.items()}


def roll_back(
    standing: DeployedStack, generation: Generation, secrets: dict[str, str], progress: Callable[[str], None]
) -> Report:
    """For a generation that was planned again."""
    site, facts = standing.hermes.site.resolved()
    plan = generation.plan.plan()
    needed = {*plan.secret_env.values(), *(name for names in plan.secret_files.values() for name in names)}
    if lacking := sorted(needed - secrets.keys()):
        raise StackError(f"The host's copy of generation {generation.number} lacks {lacking[0]}.")
    if links := list(link_problems(standing.context.stack, standing.project.root)):
        raise InvalidStack(links)
    target_machine = None
    if target := generation.plan.sandbox.target:
        target_machine = StackHost.of(target.host, target.layout, site.owner).described()
    sources = list(standing.context.stack.local_sources.values())
    with chdir(standing.project.root):  # where the stack's paths begin
        return update(
            site, DesiredState(generation.plan, secrets, facts, target_machine, sources, generation), progress
        )[1]
