"""All that a plan puts on its hosts, as one resource, so that an update happens whole or not at all."""

from dataclasses import replace
from functools import partial

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.update import home
from hermes_stacks.hosts.home_files import OurKeys
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.operations.drift import drift_of
from hermes_stacks.operations.update.steps import described
from hermes_stacks.plan.changes import secrets_let_through
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.inputs import desired_state, site_of
from hermes_stacks.resources.provider import Provider, drifted
from hermes_stacks.trees import Tree


def _refuse_leftover_secrets(old: StoredPlan, new: StoredPlan) -> None:
    if names := secrets_let_through(old, new):
        commands = "".join(f"\n  hermes-stacks secret remove {new.name} {name}" for name in names)
        raise StackError(
            f"The stack no longer uses {', '.join(names)}, which was kept from Hermes and would now go into "
            f"its .env. The agent is unchanged. Run this, and then `up`:{commands}"
        )


class GenerationProvider(Provider):
    outputs = ("number", "proven_at", "checks", "update")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        # Slow to import, and a refresh does without.
        from hermes_stacks.operations.promotion import require_promoted
        from hermes_stacks.operations.update.run import update

        site, desired = site_of(inputs), desired_state(inputs)
        desired = replace(desired, proven_image=require_promoted(site, desired.plan.plan()))
        if before and "stack" in before:  # a state of 0.1.0 has no plan, and no secret was kept from Hermes
            _refuse_leftover_secrets(StoredPlan.model_validate(before), desired.plan)
        if before:
            keys = OurKeys.of(before["config"], before["env"], before["secret_env"])
            desired = replace(desired, written_before=keys, has_moved=site_of(before).machine != site.machine)
        done = update(site, desired, partial(show_progress, inputs["urn"]))
        for warning in done.report.warnings:
            warn(inputs["urn"], warning)
        proven = done.generation
        made = {"number": proven.number, "proven_at": proven.proven_at, "checks": proven.checks}
        return made | {"update": described(done.situation)}

    def observe(self, state: Tree) -> Tree:
        site, desired = site_of(state), desired_state(state)
        observed = Observation.of(site, desired.plan.plan().layout.home, with_roles=True, with_faults=True)
        drift, in_force = drift_of(site, desired, state["number"], partial(warn, state["urn"]), observed)
        return drifted(drift) | ({} if in_force == desired.plan else in_force.tree)

    def remove(self, state: Tree) -> None:
        site = site_of(state)
        site.call(home.remove, site.policy, site.owner)
