"""What differs between a plan and its hosts."""

import os
from collections.abc import Callable, Mapping
from typing import get_args

from hermes_stacks.host_agent.observe.findings import by_subject
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import claims, seals, snapshot
from hermes_stacks.hosts.generation import Prepared
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.provisioner import DEEP, Provisioner
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update.outcomes import paused_notice
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.trees import Tree

Drift = dict[str, str]


def _of_roles(provisioner: Provisioner, prepared: Prepared, found: Mapping[str, str]) -> Drift:
    tasks = provisioner.would_change(prepared) if os.environ.get(DEEP) else []
    return prepared.drift(found) | {f'the task "{task}"': "would change something" for task in tasks}


def claimed_paths(claim: Tree) -> list[str]:
    """Lists the paths that a claim needs on its host. `claim` has the resource's inputs and outputs."""
    marker = [f"{claim['paths']['home']}/{seals.HOME_MARKER}"] if "home" in claim["paths"] else []
    return [*claim["own_folders"], *claim["mounts"].values(), *marker]


def hermes_version(site: StackHost, claim: Tree) -> str:
    """Asks a Hermes that we did not install for its version. Returns "" if there is none."""
    command = claim.get("hermes_command")
    return located_hermes(site, command).get("version", "") if command else ""


def wall_obstacle(site: StackHost, claim: Tree) -> str:
    found = site.call(machine.wall_obstacle, site.host.sudo) if claim.get("asks_for_wall") else ""
    return found if found in get_args(machine.Obstacle) else ""


def claim_drift(site: StackHost, claim: Tree) -> Drift:
    drift = dict.fromkeys(
        site.call(claims.missing, site.policy, site.owner, claimed_paths(claim)), "is missing"
    )
    if site.policy.endswith(".target") and site.facts()["host_keys"] != claim["machine"]["host_keys"]:
        drift["the target's host keys"] = "have changed"
    if (version := hermes_version(site, claim)) != claim["hermes_version"]:
        drift["Hermes"] = f"was {claim['hermes_version'] or 'absent'}, is {version or 'absent'}"
    if claim.get("wall_obstacle") and not wall_obstacle(site, claim):
        drift["Hermes's wall"] = "can now be built"
    return drift


def drift_of(
    site: StackHost, desired: DesiredState, number: int, notify: Callable[[str], None], observed: Observation
) -> tuple[Drift, StoredPlan]:
    """Returns the drift and the plan in force. `number` is the generation that the desired state became."""
    plan, python = desired.plan.plan(), desired.machine["python"]
    if observed.paused:
        notify(paused_notice(plan.name))
    if not (current := observed.generation):
        return {"the record of its generation": "is missing"}, desired.plan
    if current.void_because:  # so nothing on the host is as today's roles and scripts would have it
        in_force = desired.plan if current.number == number else current.plan
        return {"the generation": f"is outdated: {current.void_because}"}, in_force
    drift = _of_roles(
        Provisioner(site, python, lambda _: None, desired.sources), current.prepared, observed.snapshot
    )
    if observed.roles != current.prepared.roles:
        drift["the host"] = "has changes from an update that did not finish"
    if (far := desired.target_site(site)) and desired.target_machine and current.target.applied:
        provisioner = Provisioner(far, desired.target_machine["python"], lambda _: None)
        kept = provisioner.kept()
        drift |= _of_roles(provisioner, kept, far.call(snapshot.take, kept.owned))
        if kept.roles != current.target.roles:
            drift["the target"] = "is not as this generation left it"

    # The files answer to the plan that is in force; how that differs from the stack file is shown by key.
    files = HomeFiles(site, current.plan.plan(), python, current.prepared.image_id, desired.secrets)
    drift |= files.content_drift(observed.files) | files.ownership_drift(observed.files)
    has_gateway = bool(files.plan.stack.gateway)
    # Only a gateway needs the files byte for byte; otherwise the comparison by meaning is enough.
    if observed.stamp == "missing" or (observed.stamp == "outdated" and has_gateway):
        drift["the stamp of the last proof"] = f"is {observed.stamp}"
    for faults in (*observed.faults.values(), observed.sandboxes):
        drift |= by_subject(faults)
    for name, platform in observed.platforms.items():
        if platform["state"] == "refused":
            drift[f"the platform {name}"] = f"cannot be used: {platform['reason']}"
    if current.number == number:
        return drift, desired.plan
    differs = drift or current.plan != desired.plan
    return drift | ({"the generation": f"is {current.number}, was {number}"} if differs else {}), current.plan
