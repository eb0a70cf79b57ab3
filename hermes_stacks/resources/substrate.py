"""What Ansible prepares on one host. The claim's deletion removes it."""

import os

from hermes_stacks.hosts import registry_login, substrate
from hermes_stacks.onhost import snapshot
from hermes_stacks.resources.engine_link import show_progress
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


def _roles(state: Tree) -> list[Tree]:
    return substrate.with_peer(state["roles"], state.get("peer", {}))


class SubstrateProvider(Provider):
    outputs = ("revision", "owned", "snapshot", "shared")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        site, python = site_of(inputs), inputs["machine"]["python"]
        with registry_login.lent(site, inputs["roles"], inputs.get("secrets", {})):
            done = substrate.converge(
                site, _roles(inputs), python, lambda task: show_progress(inputs["urn"], task)
            )
        state = site.call(snapshot.take, done.owned)
        return {"revision": new_revision(), "owned": done.owned, "snapshot": state, "shared": done.shared}

    def observe(self, state: Tree) -> Drift:
        site, left = site_of(state), state["snapshot"]
        found = site.call(snapshot.take, state["owned"])
        drift = {name: f"is {now}, was {left[name]}" for name, now in found.items() if now != left[name]}
        if os.environ.get(substrate.DEEP) and state["roles"]:
            tasks = substrate.rehearse(site, _roles(state), state["machine"]["python"]).changed
            drift |= {f'the task "{task}"': "would change something" for task in tasks}
        return drift
