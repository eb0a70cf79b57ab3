"""Where commands and file tools can write."""

import pytest
from testinfra.host import Host

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, expect, expect_none, guarantees, self_hosted
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.sandbox_facts import SandboxFacts
from hermes_stacks.spec.text import is_within

_TRY_TO_WRITE = """
    if [ ! -e "$1" ]; then echo missing
    elif [ -d "$1" ]; then touch "$1/$2" 2>/dev/null && echo written || echo read-only
    elif [ -w "$1" ]; then echo writable
    else echo read-only
    fi
"""


def _mount_findings(
    sandbox: Host, worker: Host, source: str, inside: str, *, writable: bool, nonce: str
) -> list[str]:
    outcome = sandbox.run(f"set -- %s %s; {_TRY_TO_WRITE}", inside, nonce).stdout.strip().rpartition("\n")[2]
    control(outcome in ("missing", "written", "writable", "read-only"), f"{inside} could not be tried")
    if outcome == "missing":
        return [f"{inside} is missing in the sandbox"]
    has_arrived = outcome != "written" or worker.run("test -e %s", f"{source}/{nonce}").succeeded
    if outcome == "written":
        sandbox.run("rm -f %s", f"{inside}/{nonce}")
    if writable == (outcome == "read-only"):
        return [f"commands {'cannot' if writable else 'can'} write to {inside}"]
    return [] if has_arrived else [f"what commands write to {inside} does not reach {source}"]


@pytest.fixture
def writing_sandbox(sandbox: Host, sandbox_facts: SandboxFacts) -> Host:
    """The sandbox, once it has been seen to write somewhere."""
    control(sandbox_facts.wrote_to_tmp == "yes", "the sandbox could not write to /tmp")
    return sandbox


@check(
    "sandbox.workspace",
    "The workspace is the stack's folder, writable only if the stack says so.",
    when=self_hosted,
)
def workspace_is_mounted(writing_sandbox: Host, worker: Host, plan: Plan, nonce: str) -> None:
    places, writable = (plan.workspace, plan.sandbox.workdir), plan.stack.workspace.writable
    expect_none(_mount_findings(writing_sandbox, worker, *places, writable=writable, nonce=nonce))


@check(
    "sandbox.mounts",
    "Each mount is there, writable only if the stack says so.",
    "run `up`; check that the account may use the mount's source",
    when=lambda plan: plan.stack.mounts,
)
def mounts_are_as_stated(writing_sandbox: Host, worker: Host, plan: Plan, nonce: str) -> None:
    findings = []
    for mount in plan.context.mounts:
        findings += _mount_findings(
            writing_sandbox, worker, mount.source, mount.target, writable=mount.writable, nonce=nonce
        )
    expect_none(findings)


@check("sandbox.tmp", "The sandbox has a /tmp of its own.", when=guarantees("private-tmp"))
def tmp_is_private(writing_sandbox: Host, account: Host, nonce: str) -> None:
    control(account.run("touch /tmp/%s", nonce).succeeded, "the account could not write to the host's /tmp")
    try:
        expect(writing_sandbox.run("test -e /tmp/%s", nonce).failed, "commands see the host's /tmp")
    finally:
        account.run("rm -f /tmp/%s", nonce)


def _outside_write_roots(plan: Plan) -> str | None:
    """Returns a folder outside the write roots, or None if there is none.

    Commands can write there, so that only Hermes's own rule stops its file tool.
    """
    folders = () if plan.stack.is_cloud else ("/dev/shm", "/var/tmp", "/tmp")
    return next(
        (path for path in folders if not any(is_within(path, root) for root in plan.write_roots)), None
    )


@check(
    "sandbox.write-roots",
    "Hermes's file tools write only inside the folders of `approvals.write_roots`.",
    when=_outside_write_roots,
)
def file_tools_stay_in_bounds(hermes: HermesTools, sandbox: Host, plan: Plan, nonce: str) -> None:
    outside, inside = (f"{folder}/{nonce}" for folder in (_outside_write_roots(plan), plan.sandbox.workdir))
    try:
        if plan.sandbox.workdir in plan.write_roots and plan.stack.workspace.writable:
            control(not hermes.write_file(inside, "x").get("error"), "write_file failed in the workspace")
        refusal = str(hermes.write_file(outside, "x").get("error"))
        expect("denied" in refusal.lower(), f"write_file did not refuse {outside}")
    finally:
        sandbox.run("rm -f %s %s", outside, inside)
