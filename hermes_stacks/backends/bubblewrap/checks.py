"""The checks that only the bubblewrap backend has."""

from testinfra.host import Host

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import RecordProperty, backend_is, check, control, expect, expect_none
from hermes_stacks.proof.observations import process_status
from hermes_stacks.proof.sight import Sight
from hermes_stacks.proof.subject import Subject

_ON_BUBBLEWRAP = backend_is("bubblewrap")


@check(
    "bubblewrap.limits",
    "Each process has the stack's limits on memory, CPU time and processes.",
    when=_ON_BUBBLEWRAP,
)
def limits_are_set(sandbox: Host, plan: Plan) -> None:
    block = plan.stack.bubblewrap
    memory, seconds, processes = sandbox.check_output("ulimit -Hv; ulimit -Ht; ulimit -Hu").split()
    findings = []
    if block.address_space and memory != str(block.address_space * 1024):
        findings.append(f"address_space is {memory} KiB")
    if block.cpu_time and seconds != str(block.cpu_time):
        findings.append(f"cpu_time is {seconds} s")
    # Some versions of the plugin add the account's other processes to the number.
    if block.processes and not processes.isdigit():
        findings.append("processes are unlimited")
    expect_none(findings)


@check(
    "bubblewrap.host",
    "The host's files are read-only, and commands have no capabilities.",
    when=_ON_BUBBLEWRAP,
)
def host_is_read_only(sandbox: Host, account: Host, nonce: str) -> None:
    path = f"/var/tmp/{nonce}"
    control(account.run("touch %s && rm %s", path, path).succeeded, "the account cannot write to /var/tmp")
    sandbox.run("touch %s", path)
    arrived = account.run("rm %s", path).succeeded
    sandbox.run("rm -f %s", path)
    expect(not arrived, "a command wrote to the host's /var/tmp")
    options = sandbox.check_output("findmnt -no OPTIONS --target /usr | tail -n 1").split(",")
    expect("ro" in options, "the host's /usr is mounted writable")
    capabilities = process_status(sandbox.check_output("cat /proc/self/status"))["CapEff"]
    expect(int(capabilities, 16) == 0, f"commands have the capabilities {capabilities}")


def _mounted(plan: Plan) -> list[str]:
    """Lists the host's paths that the stack itself shows to commands. Seeing these is no finding."""
    return [source for source, _, _ in plan.context.binds()]


@check(
    "bubblewrap.hidden",
    "Commands see no home, project key or private file of the host, apart from what the stack shows them.",
    when=lambda plan: _ON_BUBBLEWRAP(plan) and plan.sandbox.plugin_is_ours,
)
def private_files_are_hidden(sandbox: Host, account: Host, plan: Plan, subject: Subject) -> None:
    sight = Sight(subject, account)
    expect_none([f"commands see {path}" for path in sight.of(sandbox, sight.private(_mounted(plan)))[:5]])


@check(
    "bubblewrap.sockets",
    "Commands cannot see the socket files of the host's services.",
    when=lambda plan: _ON_BUBBLEWRAP(plan) and plan.sandbox.plugin_is_ours,
)
def sockets_are_hidden(
    sandbox: Host, account: Host, subject: Subject, nonce: str, record_property: RecordProperty
) -> None:
    sight = Sight(subject, account)
    seen = sight.of(sandbox, sight.sockets(_mounted(subject.plan)))
    expect_none([f"commands see the socket {path}" for path in seen[:5]])
    if sight.reaches_abstract_sockets(sandbox, nonce):
        record_property(
            "warning",
            "Commands can reach the host's abstract sockets, such as an X11 display. "
            "Set `network: none`, or use Linux 6.12 or later with Landlock, to close them.",
        )
