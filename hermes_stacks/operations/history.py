"""A stack's generations, and the way back to one. They need the host alone: no engine, state or key."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, StackError, UsageError
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import claims, generations
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.home_files import kept_secrets
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update.run import update
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.source_links import link_problems
from hermes_stacks.proof.results import Report
from hermes_stacks.trees import Tree


def generations_of(deployed: DeployedStack) -> list[Generation]:
    """Lists the generations that the host keeps, the oldest first."""
    site = deployed.require_up()
    if not deployed.generation:
        raise StackError(f"{deployed.name} has no generation yet. Run `hermes-stacks up {deployed.name}`.")
    return [Generation.read(record, site.policy) for record in site.call(generations.records, site.policy)]


def chosen(deployed: DeployedStack, number: int | None) -> Generation:
    """Returns the generation to roll back to: by default, the one that the current one replaced."""
    kept = {generation.number: generation for generation in generations_of(deployed)}
    assert deployed.generation
    if number is None and not (number := deployed.generation.replaced):
        raise UsageError(f"{deployed.name} has no generation before {deployed.generation.number}.")
    if number not in kept:
        raise UsageError(f"{deployed.name} has no generation {number}. It has {', '.join(map(str, kept))}.")
    plan = kept[number].plan.reached_as(make_plan(deployed.context))
    if plan.sandbox.target and plan.plan().workspace != kept[number].plan.plan().workspace:
        raise UsageError(
            f"Generation {number} has another workspace. Put that in the stack file and run `up`."
        )
    if bool(plan.sandbox.target) != bool(deployed.plan.sandbox.target):
        raise UsageError(
            f"Generation {number} has another backend. Change the stack file and run `up` instead."
        )
    site = deployed.hermes.site
    site.call(claims.require_free, site.policy, number)
    return kept[number].model_copy(update={"plan": plan})


def _facts_now(site: StackHost, context: Context) -> Tree:
    """Reads the facts that `up` asks the host for, which may have changed since a generation was made."""
    facts: Tree = {}
    if not context.stack.install:
        facts["host_version"] = located_hermes(site, "hermes").get("version")
    if context.may_lack_wall:
        facts["wall_obstacle"] = site.call(machine.wall_obstacle, site.host.sudo)
    return facts


def planned_again(deployed: DeployedStack, generation: Generation) -> Generation:
    """Returns the generation planned again by the current code.

    The stored plan comes from the host, and so is not trusted.
    """
    site, stored = deployed.hermes.site, generation.plan
    with answer_of(site.host):
        stored = StoredPlan.model_validate(dict(stored) | _facts_now(site, stored.plan().context))
    try:
        plan = stored.planned_again(make_plan(deployed.context))
    except InvalidStack as error:
        raise UsageError(
            f"Generation {generation.number} has settings that this hermes-stacks refuses. Change the stack "
            f"file and run `up` instead.\n{error}"
        ) from None
    return generation.model_copy(update={"plan": plan, "void_because": ""})


def secrets_of(deployed: DeployedStack, generation: Generation) -> dict[str, str]:
    site = deployed.hermes.site
    kept = site.call(generations.kept_secret_files, site.policy, generation.number)
    with answer_of(site.host):
        found = kept_secrets(generation.plan.plan(), kept)
    if lacking := [name for name, value in found.items() if value is None]:
        raise StackError(f"The host's copy of generation {generation.number} has lost {lacking[0]}.")
    return {name: str(value) for name, value in found.items()}


def desired_again(
    deployed: DeployedStack, generation: Generation, secrets: dict[str, str]
) -> tuple[StackHost, DesiredState]:
    """Returns the host and the desired state for a rollback. `generation` is from `planned_again`."""
    site, facts = deployed.hermes.site.resolved()
    plan = generation.plan.plan()
    needed = {*plan.secret_env.values(), *(name for names in plan.secret_files.values() for name in names)}
    if lacking := sorted(needed - secrets.keys()):
        raise StackError(f"The host's copy of generation {generation.number} lacks {lacking[0]}.")
    if links := list(link_problems(deployed.context.stack, deployed.project.root)):
        raise InvalidStack(links)
    target_machine = None
    if target := generation.plan.sandbox.target:
        target_machine = StackHost.of(target.host, target.layout, site.owner).described()
    sources = list(deployed.context.stack.local_sources.values())
    return site, DesiredState(generation.plan, secrets, facts, target_machine, sources, generation)


def roll_back(root: Path, site: StackHost, desired: DesiredState, progress: Callable[[str], None]) -> Report:
    with chdir(root):  # where the stack's paths begin
        return update(site, desired, progress).report
