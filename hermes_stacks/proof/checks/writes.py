"""Where commands and file tools can write."""

from testinfra.host import Host

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, expect, expect_none, guarantees
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.spec.text import is_within


def _mount_findings(
    sandbox: Host, worker: Host, source: str, inside: str, *, writable: bool, nonce: str
) -> list[str]:
    if sandbox.run("test -e %s", inside).failed:
        return [f"{inside} is missing in the sandbox"]
    if sandbox.run("test -d %s", inside).failed:
        allowed = sandbox.run("test -w %s", inside).succeeded
        return [] if allowed == writable else [f"{inside} is {'writable' if allowed else 'read-only'}"]
    wrote = sandbox.run("touch %s", f"{inside}/{nonce}").succeeded
    if not wrote:
        return [f"commands cannot write to {inside}"] if writable else []
    arrived = worker.run("test -e %s", f"{source}/{nonce}").succeeded
    sandbox.run("rm -f %s", f"{inside}/{nonce}")
    if not writable:
        return [f"commands can write to {inside}"]
    return [] if arrived else [f"what commands write to {inside} does not reach {source}"]


def _can_write_somewhere(sandbox: Host, nonce: str) -> None:
    control(
        sandbox.run("touch /tmp/%s && rm /tmp/%s", nonce, nonce).succeeded,
        "the sandbox could not write to /tmp",
    )


@check(
    "sandbox.workspace",
    "The workspace is the stack's folder, writable only if the stack says so.",
    when=lambda plan: not plan.stack.is_cloud,
)
def workspace_is_mounted(sandbox: Host, worker: Host, plan: Plan, nonce: str) -> None:
    _can_write_somewhere(sandbox, nonce)
    writable = plan.stack.workspace.writable
    expect_none(
        _mount_findings(sandbox, worker, plan.workspace, plan.sandbox.workdir, writable=writable, nonce=nonce)
    )


@check(
    "sandbox.mounts",
    "Each mount is there, writable only if the stack says so.",
    "run `up`; check that the account may use the mount's source",
    when=lambda plan: plan.stack.mounts,
)
def mounts_are_as_stated(sandbox: Host, worker: Host, plan: Plan, nonce: str) -> None:
    _can_write_somewhere(sandbox, nonce)
    findings = []
    for mount in plan.context.mounts:
        findings += _mount_findings(
            sandbox, worker, mount.source, mount.target, writable=mount.writable, nonce=nonce
        )
    expect_none(findings)


@check("sandbox.tmp", "The sandbox has a /tmp of its own.", when=guarantees("private-tmp"))
def tmp_is_private(sandbox: Host, account: Host, nonce: str) -> None:
    _can_write_somewhere(sandbox, nonce)
    control(account.run("touch /tmp/%s", nonce).succeeded, "the account could not write to the host's /tmp")
    try:
        expect(sandbox.run("test -e /tmp/%s", nonce).failed, "commands see the host's /tmp")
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
