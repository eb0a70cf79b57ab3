"""Runs the checks whenever anything below has changed, and leaves a stamp of what was proven."""

from dataclasses import asdict

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.remote import running
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.run import prove
from hermes_stacks.resources.engine_link import show_progress
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


class ProofProvider(Provider):
    outputs = ("revision", "checks")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        site, stamped = site_of(inputs), inputs["stamped"]
        site.call(running.withdraw, site.policy, site.account)
        fingerprint = site.call(running.fingerprint, stamped)
        request = Request(inputs["name"], site.owner, inputs["stack"], inputs["digests"])
        results = prove(request, lambda sentence: show_progress(inputs["urn"], sentence))
        if failures := [result for result in results if result.status == "failed"]:
            lines = [f"{result.id}: {result.detail}\n    fix: {result.fix}" for result in failures]
            stopped = " Its gateway is stopped, and stays so until a proof passes." if "gateway" in inputs["stack"] else ""
            raise StackError("\n".join([f"The sandbox of {inputs['name']} is NOT proven.{stopped}", *lines]))
        site.call(running.stamp, site.policy, site.account, stamped, fingerprint)
        return {"revision": new_revision(), "checks": list(map(asdict, results))}

    def observe(self, state: Tree) -> Drift:
        site = site_of(state)
        stamp = site.call(running.stamp_state, site.policy, state["stamped"])
        # Only a gateway needs the files byte for byte; otherwise Home's comparison by meaning is enough.
        if stamp == "missing" or (stamp == "outdated" and "gateway" in state["stack"]):
            return {"the stamp of the last proof": f"is {stamp}"}
        return {}
