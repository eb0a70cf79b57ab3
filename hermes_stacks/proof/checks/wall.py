"""The wall around Hermes's own process, and the sandboxes of the programs that it starts."""

import shlex
from collections.abc import Iterator

from testinfra.host import Host

from hermes_stacks.host_agent.update import running
from hermes_stacks.plan.planner import Plan
from hermes_stacks.plan.wall import nests_sandboxes, writable_folders
from hermes_stacks.proof import shells
from hermes_stacks.proof.catalogue import RecordProperty, check, control, expect_none
from hermes_stacks.proof.observations import process_status
from hermes_stacks.proof.sight import Sight
from hermes_stacks.proof.subject import Subject

_UNMOUNT = "run `up`; unmount what the finding names, or move it out of the Hermes home"


def _has_wall(plan: Plan) -> bool:
    return plan.context.has_wall


def _hermes_places(subject: Subject, wall: Host, account: Host) -> Iterator[tuple[str, Host, str]]:
    """Yields a name, a shell and a process: for a new program in Hermes's place, and for the live gateway."""
    yield "Hermes", wall, "self"
    if subject.plan.stack.gateway and not subject.request.candidate and subject.observed.gateway == "active":
        yield (
            "the running gateway",
            account,
            str(int(subject.site.call(running.hermes_pid, subject.site.policy))),
        )


@check(
    "hermes.wall",
    "A program in Hermes's place sees nothing else of the account or the host, and no engine or bus.",
    _UNMOUNT,
    when=_has_wall,
)
def wall_holds(
    subject: Subject, wall: Host, account: Host, nonce: str, record_property: RecordProperty
) -> None:
    plan, sight = subject.plan, Sight(subject, account)
    own = [
        plan.layout.home,
        plan.context.hermes_tmp,
        *plan.policy_files["enter.json"]["data"]["wall"]["shown"],
    ]
    own += [source for source, _, _ in plan.context.binds() if nests_sandboxes(plan.sandbox)]
    closed, findings = [*sight.private(own), *sight.sockets(own)], []
    outside = account.check_output("readlink /proc/self/ns/pid")
    for who, shell, pid in _hermes_places(subject, wall, account):
        findings += [f"{who} sees {path}" for path in sight.of(shell, closed, pid=pid)[:5]]
        namespace, _, text = shell.run(
            f"readlink /proc/{pid}/ns/pid; cat /proc/{pid}/status"
        ).stdout.partition("\n")
        control(namespace.startswith("pid:") and "CapEff" in text, f"{who} did not show its process")
        status = process_status(text)
        findings += [f"{who} sees the host's processes"] if namespace == outside else []
        findings += (
            [f"{who} can gain privileges"] if int(status["CapEff"], 16) or status["NoNewPrivs"] != "1" else []
        )
    enforcing = ["/usr", f"{plan.layout.policy}/enter.json", *filter(None, [subject.hermes.get("command")])]
    writable = wall.run(
        f'for path in {shlex.join(enforcing)}; do [ ! -w "$path" ] || echo "$path"; done'
    ).stdout
    expect_none([*findings, *(f"Hermes can change {path}" for path in writable.splitlines())])
    if sight.reaches_abstract_sockets(wall, nonce):
        record_property(
            "warning",
            "Hermes can reach the host's abstract sockets, such as an X11 display. "
            "Linux 6.12 or later with Landlock closes them.",
        )


@check(
    "hermes.workspace",
    "Hermes's own process can open and run nothing that a sandbox can write.",
    _UNMOUNT,
    when=lambda plan: _has_wall(plan) and not nests_sandboxes(plan.sandbox),
)
def workspace_is_out_of_sight(subject: Subject, wall: Host, account: Host) -> None:
    plan, sight = subject.plan, Sight(subject, account)
    folders = [*writable_folders(plan.context, plan.sandbox), f"{plan.layout.home}/sandboxes"]
    expect_none(
        [
            f"{who} sees {path}"
            for who, shell, pid in _hermes_places(subject, wall, account)
            for path in sight.of(shell, folders, with_parts=folders, pid=pid)
        ]
    )


def _can_start_sidecars(plan: Plan) -> bool:
    """Returns whether the stack can start sidecars.

    In your own account they need slirp4netns, which is installed only for a stack that has some.
    """
    needs_filter = "filter" in plan.policy_files.get("sidecar.json", {}).get("data", {})
    return _has_wall(plan) and (not needs_filter or any(role.variables.get("slirp") for role in plan.roles))


@check(
    "sandbox.sidecars",
    "Job scripts, hooks and MCP servers get the workspace, and nothing private of Hermes or the host.",
    "run `up`; unmount what the finding names",
    when=_can_start_sidecars,
)
def sidecars_are_confined(subject: Subject, account: Host) -> None:
    plan, site, sight = subject.plan, subject.site, Sight(subject, account)
    # From behind the wall, as Hermes starts them.
    start = ["env", f"{site.policy}/sidecar", "job"]
    sidecar = shells.shell_on(site, lambda command: site.entered([*start, *command]))
    shown = [source for source, _, _ in plan.policy_files["sidecar.json"]["data"]["binds"]]
    needed = [plan.workspace] if "host-workspace" in plan.sandbox.guarantees else []
    closed = [f"{plan.layout.home}/.env", *sight.private(shown), *sight.sockets(shown)]
    seen = sight.of(sidecar, [*needed, *closed])
    findings = [f"they see {path}" for path in seen if path not in needed][:5]
    expect_none(findings + [f"they lack {path}" for path in needed if path not in seen])
