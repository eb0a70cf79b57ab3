"""Works out an update's situation from the plan and from what the hosts say."""

import json
from collections.abc import Collection
from contextlib import suppress

from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update.preparation import Preparation
from hermes_stacks.operations.update.steps import Situation
from hermes_stacks.plan import changes
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.proof.later_checks import AFTER_THE_SWITCH
from hermes_stacks.trees import Tree


def _running_version(site: StackHost, observed: Observation) -> str:
    """Returns the version of the stack's Hermes. Without a record, the launcher names the one to ask."""
    if observed.generation:
        return observed.generation.hermes_version
    with suppress(KeyError, ValueError):
        command = json.loads(observed.files[f"{site.policy}/enter.json"]["text"])["hermes"]
        return located_hermes(site, command)["version"]
    return ""


def _database_versions(site: StackHost, desired: DesiredState, observed: Observation) -> tuple[str, ...]:
    context = desired.plan.plan().context
    old, new = _running_version(site, observed) if context.stack.install else "", context.hermes.version
    if old in ("", new):
        return ()
    return (old, new) if desired.rollback_target else (old,)


def _apart_from(plan: StoredPlan, reloaded: Collection[str]) -> Tree:
    """Returns all of a plan that reaches a host, but for these policy files."""
    tree = plan.tree
    tree["policy_files"] = {name: file for name, file in plan.policy_files.items() if name not in reloaded}
    return {part: value for part, value in tree.items() if part not in ("stack", "exposures")}


def _only_the_broker_changes(
    files: HomeFiles, desired: DesiredState, observed: Observation, changed_secrets: Collection[str]
) -> bool:
    plan, previous = files.plan, observed.generation
    reloaded = [name for service in plan.services for name in service.reloads]
    if not (
        previous
        and (reloaded or desired.has_moved)
        and plan.stack.gateway
        and set(changed_secrets) <= set(plan.stand_ins)
    ):
        return False
    drift = files.content_drift(observed.files) | files.ownership_drift(observed.files)
    theirs = {f"{files.site.policy}/{name}" for name in reloaded}
    return bool(
        (drift or changed_secrets or desired.has_moved)
        and drift.keys() <= theirs
        and _apart_from(previous.plan, reloaded) == _apart_from(desired.plan, reloaded)
        and observed.stamp == "current"
        and not (observed.sandboxes or observed.unconnected(plan.stack.gateway))
        and not any(Observation.of(files.site, plan.layout.home, with_faults=True).faults.values())
    )


def situation_of(
    site: StackHost,
    desired: DesiredState,
    observed: Observation,
    preparation: Preparation,
    changed_secrets: Collection[str],
) -> Situation:
    plan, previous = desired.plan.plan(), observed.generation
    stack, roles = plan.stack, preparation.roles_for_both
    files = HomeFiles(site, plan, desired.machine["python"], preparation.before.image_id, desired.secrets)
    in_env = files.content_drift(observed.files) if plan.stand_ins else {}
    # A sandbox has a new key's stand-in already, unless the key is of another kind.
    given_anew = {name for name in changed_secrets if name not in plan.stand_ins or f".env {name}" in in_env}
    earlier = previous.plan.plan() if previous else None
    owners = (
        observed.files.get(path, {}).get("ownership", "") for path in (files.config_path, files.env_path)
    )
    return Situation(
        had_gateway=any(role.name == "hermes_gateway" for role in preparation.earlier_roles),
        has_gateway=bool(stack.gateway),
        is_live=observed.gateway == "active",
        is_paused=observed.paused,
        roles_need_a_stop=preparation.needs_a_stop,
        roles_restart_something=preparation.restarts_something(roles),
        allowlist_changes=roles != preparation.roles,
        copies_data=bool(stack.copy_from) and not previous,
        files_are_roots=all(owner.startswith("root:") for owner in owners),
        database_versions=_database_versions(site, desired, observed),
        replaces_sandbox=bool(
            files.sandbox_settings(observed.files) != changes.planned_sandbox(desired.plan)
            or given_anew & set(plan.context.secret_variables.values())
            or plan.workspace in preparation.drift
            or any(finding.kind == "sandbox_broken" for finding in observed.sandboxes)
        ),
        has_sandbox=bool(earlier.sandbox.reset if earlier else observed.roles and plan.sandbox.reset),
        has_later_checks=any(applies(plan) for applies in AFTER_THE_SWITCH.values()),
        has_broker=any(service.reloads for service in plan.services),
        only_the_broker_changes=not preparation.has_work
        and _only_the_broker_changes(files, desired, observed, changed_secrets),
    )


def forecast(site: StackHost, desired: DesiredState, changed_secrets: Collection[str]) -> Situation:
    """Returns the situation that an update would find now. It changes nothing."""
    observed = Observation.of(site, desired.plan.plan().layout.home, with_roles=True)
    preparation = Preparation(site, desired, observed, lambda _: None)
    return situation_of(site, desired, observed, preparation, changed_secrets)
