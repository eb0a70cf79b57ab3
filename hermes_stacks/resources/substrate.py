"""What Ansible prepares on one host. The claim's deletion removes it."""

from hermes_stacks.hosts import substrate
from hermes_stacks.hosts.remote import snapshot
from hermes_stacks.resources.engine_link import show_progress
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


class SubstrateProvider(Provider):
    outputs = ("revision", "owned", "snapshot")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        site, python = site_of(inputs), inputs["machine"]["python"]
        owned = substrate.converge(site, inputs["roles"], python, lambda task: show_progress(inputs["urn"], task))
        return {"revision": new_revision(), "owned": owned, "snapshot": site.call(snapshot.take, owned)}

    def observe(self, state: Tree) -> Drift:
        found, left = site_of(state).call(snapshot.take, state["owned"]), state["snapshot"]
        return {name: f"is {now}, was {left[name]}" for name, now in found.items() if now != left[name]}
