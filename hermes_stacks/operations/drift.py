"""What differs between a plan and its hosts."""

import os
from collections.abc import Callable, Mapping

from hermes_stacks.host_agent.update import snapshot
from hermes_stacks.hosts.generation import EARLIER_RELEASE, Prepared
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.provisioner import DEEP, Provisioner
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.outcomes import paused_notice
from hermes_stacks.plan.stored import StoredPlan

Drift = dict[str, str]


def _of_roles(substrate: Provisioner, prepared: Prepared, found: Mapping[str, str]) -> Drift:
    tasks = substrate.would_change(prepared) if os.environ.get(DEEP) else []
    return prepared.drift(found) | {f'the task "{task}"': "would change something" for task in tasks}


def drift_of(
    site: StackHost, wanted: DesiredState, number: int, notify: Callable[[str], None]
) -> tuple[Drift, StoredPlan]:
    """`number` is the generation that `wanted` became. Also returns the plan that is in force."""
    plan, python = wanted.plan.plan(), wanted.machine["python"]
    seen = Observation.of(site, plan.layout.home, with_roles=True, with_faults=True)
    if seen.paused:
        notify(paused_notice(plan.name))
    if not (current := seen.generation):
        return {"the record of its generation": "is missing"}, wanted.plan
    if current.is_earlier:  # so nothing on the host is as today's roles and scripts would have it
        in_force = wanted.plan if current.number == number else current.plan
        return {"the generation": f"is outdated: {EARLIER_RELEASE}"}, in_force
    drift = _of_roles(
        Provisioner(site, python, lambda _: None, wanted.sources), current.prepared, seen.snapshot
    )
    if seen.roles != current.prepared.roles:
        drift["the host"] = "has changes from an update that did not finish"
    if (far := wanted.target_site(site)) and wanted.target_machine and current.target.applied:
        substrate = Provisioner(far, wanted.target_machine["python"], lambda _: None)
        kept = substrate.kept()
        drift |= _of_roles(substrate, kept, far.call(snapshot.take, kept.owned))
        if kept.roles != current.target.roles:
            drift["the target"] = "is not as this generation left it"

    # The files answer to the plan that is in force; how that differs from the stack file is shown by key.
    files = HomeFiles(site, current.plan.plan(), python, current.prepared.image_id, wanted.secrets)
    drift |= files.content_drift(seen.files) | files.ownership_drift(seen.files)
    has_gateway = bool(files.plan.stack.gateway)
    # Only a gateway needs the files byte for byte; otherwise the comparison by meaning is enough.
    if seen.stamp == "missing" or (seen.stamp == "outdated" and has_gateway):
        drift["the stamp of the last proof"] = f"is {seen.stamp}"
    for faults in (*seen.faults.values(), seen.sandboxes):
        drift |= faults
    for name, platform in seen.platforms.items():
        if platform["state"] == "refused":
            drift[f"the platform {name}"] = f"cannot be used: {platform['reason']}"
    if current.number == number:
        return drift, wanted.plan
    differs = drift or current.plan != wanted.plan
    return drift | ({"the generation": f"is {current.number}, was {number}"} if differs else {}), current.plan
