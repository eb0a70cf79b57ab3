"""All that a plan puts on its hosts, as one resource, so that an update happens whole or not at all."""

from dataclasses import replace
from functools import partial

from hermes_stacks.host_agent.update import home
from hermes_stacks.hosts.home_files import OurKeys
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.drift import drift_of
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.provider import Provider, drifted, site_of
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree


def _wanted(state: Tree) -> DesiredState:
    plan = StoredPlan.model_validate(state)
    sources = list(Stack.model_validate(plan.values).local_sources.values())
    return DesiredState(plan, state["secrets"], state["machine"], state.get("target_machine"), sources)


class GenerationProvider(Provider):
    outputs = ("number", "proven_at", "checks")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        from hermes_stacks.operations.update import update  # slow to import, and a refresh does without

        wanted = _wanted(inputs)
        if before:
            keys = OurKeys.of(before["config"], before["env"], before["secret_env"])
            wanted = replace(wanted, written_before=keys)
        proven, report = update(site_of(inputs), wanted, partial(show_progress, inputs["urn"]))
        for warning in report.warnings:
            warn(inputs["urn"], warning)
        return {"number": proven.number, "proven_at": proven.proven_at, "checks": proven.checks}

    def observe(self, state: Tree) -> Tree:
        wanted = _wanted(state)
        drift, in_force = drift_of(site_of(state), wanted, state["number"], partial(warn, state["urn"]))
        return drifted(drift) | ({} if in_force == wanted.plan else in_force.tree)

    def remove(self, state: Tree) -> None:
        site = site_of(state)
        site.call(home.remove, site.policy, site.owner)
