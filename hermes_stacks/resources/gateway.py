"""The running gateway. Its unit comes from the substrate, and refuses to start without the proof's stamp."""

from hermes_stacks.onhost import running
from hermes_stacks.resources.engine_link import show_progress
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


class GatewayProvider(Provider):
    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        site = site_of(inputs)
        show_progress(inputs["urn"], "Starting the gateway")
        site.call(running.start_gateway, site.policy, inputs["home"])
        return {"revision": new_revision()}

    def observe(self, state: Tree) -> Drift:
        site = site_of(state)
        found = site.call(running.gateway_state, site.policy)
        return {} if found == "active" else {"the gateway": f"is {found}"}

    def remove(self, state: Tree) -> None:
        site = site_of(state)
        site.call(running.stop_gateway, site.policy)
