"""Runs the checks whenever anything below has changed, and leaves a stamp of what was proven."""

import json
from dataclasses import asdict

from hermes_stacks.errors import StackError
from hermes_stacks.onhost import running
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import Report
from hermes_stacks.proof.run import prove
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


def _not_proven(report: Report, *, has_gateway: bool) -> StackError:
    stopped = " Its gateway is stopped, and stays so until a proof passes." if has_gateway else ""
    lines = [f"{result.id}: {result.detail}\n    fix: {result.fix}" for result in report.failures]
    heading = f"The sandbox of {report.stack} is NOT proven.{stopped}"
    return StackError("\n".join(filter(None, [heading, report.error, *lines])))


class ProofProvider(Provider):
    outputs = ("revision", "checks")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        site, stamped = site_of(inputs), inputs["stamped"]
        site.call(running.withdraw, site.policy, site.account)
        fingerprint = site.call(running.fingerprint, stamped)
        request = Request(
            inputs["name"], site.owner, json.loads(inputs["stack"]), inputs["digests"], during_up=True
        )
        report = prove(request, lambda sentence: show_progress(inputs["urn"], sentence))
        if not report.ok:
            raise _not_proven(report, has_gateway="gateway" in request.values)
        for warning in report.warnings:
            warn(inputs["urn"], warning)
        site.call(running.stamp, site.policy, site.account, stamped, fingerprint)
        return {"revision": new_revision(), "checks": list(map(asdict, report.checks))}

    def observe(self, state: Tree) -> Drift:
        site = site_of(state)
        stamp = site.call(running.stamp_state, site.policy, state["stamped"])
        # Only a gateway needs the files byte for byte; otherwise Home's comparison by meaning is enough.
        if stamp == "missing" or (stamp == "outdated" and "gateway" in json.loads(state["stack"])):
            return {"the stamp of the last proof": f"is {stamp}"}
        return {}
