"""A stack's generations, and the way back to one. They need the host alone: no engine, state or key."""

import json
from collections.abc import Callable
from contextlib import chdir

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.hermes.compare import parse_env
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims, generations
from hermes_stacks.operations.standing import Standing
from hermes_stacks.operations.update import update
from hermes_stacks.operations.wanted import Wanted
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.proof.results import Report


def generations_of(standing: Standing) -> list[Generation]:
    """The oldest first."""
    site = standing.hermes.site
    if not standing.hermes.is_up:
        raise standing.not_up(standing.hermes)
    if not standing.generation:
        raise StackError(f"{standing.name} has no generation yet. Run `hermes-stacks up {standing.name}`.")
    return [Generation.read(record, site.policy) for record in site.call(generations.records, site.policy)]


def chosen(standing: Standing, number: int | None) -> Generation:
    """By default, the one that the current one replaced."""
    kept = {generation.number: generation for generation in generations_of(standing)}
    assert standing.generation
    if number is None and not (number := standing.generation.replaced):
        raise UsageError(f"{standing.name} has no generation before {standing.generation.number}.")
    if number not in kept:
        raise UsageError(f"{standing.name} has no generation {number}. It has {', '.join(map(str, kept))}.")
    plan = kept[number].plan.reached_as(make_plan(standing.context))
    if bool(plan.sandbox.target) != bool(standing.plan.sandbox.target):
        raise UsageError(
            f"Generation {number} has another backend. Change the stack file and run `up` instead."
        )
    site = standing.hermes.site
    site.call(claims.require_free, site.policy, number)
    return kept[number].model_copy(update={"plan": plan})


def secrets_of(standing: Standing, generation: Generation) -> dict[str, str]:
    site = standing.hermes.site

    def kept(name: str) -> str:
        return site.call(generations.kept_file, site.policy, generation.number, name)

    env, plan = parse_env(kept(".env")), generation.plan.plan()
    found = {name: env.get(variable) for variable, name in plan.secret_env.items()}
    for file, names in plan.secret_files.items():
        found |= dict.fromkeys(names) | json.loads(kept(file) or "{}")
    if lacking := [name for name, value in found.items() if value is None]:
        raise StackError(f"The host's copy of generation {generation.number} has lost {lacking[0]}.")
    return {name: str(value) for name, value in found.items()}


def roll_back(standing: Standing, generation: Generation, progress: Callable[[str], None]) -> Report:
    site, machine = standing.hermes.site.resolved()
    secrets = secrets_of(standing, generation)
    target_machine = None
    if target := generation.plan.sandbox.target:
        target_machine = Site.of(target.host, target.layout, site.owner).described()
    sources = list(standing.context.stack.local_sources.values())
    with chdir(standing.project.root):  # where the stack's paths begin
        return update(
            site, Wanted(generation.plan, secrets, machine, target_machine, sources, generation), progress
        )[1]
