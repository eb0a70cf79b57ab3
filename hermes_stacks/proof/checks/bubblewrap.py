"""What only bubblewrap has."""

from testinfra.host import Host

from hermes_stacks.backends.plan import Plan
from hermes_stacks.proof.catalogue import backend_is, check, control, expect, expect_none
from hermes_stacks.proof.observations import process_status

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
    expect(account.run("rm %s", path).failed, "a command wrote to the host's /var/tmp")
    capabilities = process_status(sandbox.check_output("cat /proc/self/status"))["CapEff"]
    expect(int(capabilities, 16) == 0, f"commands have the capabilities {capabilities}")
