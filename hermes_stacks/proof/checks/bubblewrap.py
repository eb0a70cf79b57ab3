"""What only bubblewrap has."""

import shlex
from collections.abc import Callable

from testinfra.host import Host

from hermes_stacks.backends.bubblewrap import binds_of, project_paths
from hermes_stacks.onhost.scripts.bwrap_guard import socket_files
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import backend_is, check, control, expect, expect_none
from hermes_stacks.proof.observations import process_status
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.text import is_within

_ON_BUBBLEWRAP = backend_is("bubblewrap")
# Both take an abstract socket's name. The listener prints its process, and ends by itself if we do not.
_LISTEN = """
import os, socket, sys, time
server = socket.socket(socket.AF_UNIX); server.bind(b"\\0" + sys.argv[1].encode()); server.listen()
if process := os.fork(): print(process); sys.exit()
os.closerange(0, 3); time.sleep(120)
"""
_CONNECT = """
import socket, sys
print("refused" if socket.socket(socket.AF_UNIX).connect_ex(b"\\0" + sys.argv[1].encode()) else "reached")
"""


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
    options = sandbox.check_output("findmnt -no OPTIONS --target /etc | tail -n 1").split(",")
    expect("ro" in options, "the host's /etc is mounted writable")
    capabilities = process_status(sandbox.check_output("cat /proc/self/status"))["CapEff"]
    expect(int(capabilities, 16) == 0, f"commands have the capabilities {capabilities}")


def _passing(shell: Host, test: str, paths: list[str]) -> list[str]:
    """Those of the paths for which `test` holds."""
    script = (
        f'for path in {shlex.join(paths)}; do if [ {test} "$path" ]; then echo "$path"; fi; done; echo end'
    )
    *found, last = shell.run(script).stdout.splitlines() or [""]
    control(last == "end", "the paths could not be tried")
    return found


def _not_mounted(paths: list[str], plan: Plan) -> list[str]:
    """What the stack itself shows is no finding."""
    shown = [f"{plan.layout.home}/skills", *(source for source, _, _ in binds_of(plan.context))]
    return [path for path in paths if not any(is_within(path, folder) for folder in shown)]


@check(
    "bubblewrap.hidden",
    "Commands cannot read this project's keys and state, the stacks' secrets or the account's credentials.",
    when=lambda plan: _ON_BUBBLEWRAP(plan) and plan.sandbox.plugin_is_ours,
)
def private_files_are_hidden(sandbox: Host, account: Host, plan: Plan, subject: Subject) -> None:
    search = 'for path in {}; do find -H "$path" -maxdepth 4 -type f -size +0 -readable | head -n 3; done'
    hidden = plan.policy_files["bubblewrap.json"]["data"]["hidden"] + project_paths(subject.stated)
    samples = account.run(search.format(shlex.join(hidden))).stdout.splitlines()
    control(samples, "the account could not read its own files")
    readable = _passing(sandbox, "-s", _not_mounted(samples, plan))
    expect_none([f"a command can read {path}" for path in readable[:5]])


@check(
    "bubblewrap.sockets",
    "Commands cannot see the socket files of the host's services.",
    when=lambda plan: _ON_BUBBLEWRAP(plan) and plan.sandbox.plugin_is_ours,
)
def sockets_are_hidden(
    sandbox: Host, account: Host, subject: Subject, nonce: str, record_property: Callable[[str, object], None]
) -> None:
    listener = account.check_output("%s -IS -c %s %s", subject.python, _LISTEN, nonce)
    try:
        listing = account.check_output("cat /proc/net/unix")
        control(nonce in listing, "the host did not list a socket that was just made")
        connect = shlex.join([subject.python, "-IS", "-c", _CONNECT, nonce])
        control(account.run(connect).stdout.strip() == "reached", "the account did not reach its own socket")
        if sandbox.run(connect).stdout.strip() != "refused":
            record_property(
                "warning",
                "Commands can reach the host's abstract sockets, such as an X11 display. "
                "Set `network: none`, or use Linux 6.12 or later with Landlock, to close them.",
            )
    finally:
        account.run("kill %s", listener)
    on_host = _passing(account, "-S", _not_mounted(sorted(socket_files(listing)), subject.plan))
    expect_none([f"commands see the socket {path}" for path in _passing(sandbox, "-S", on_host)[:5]])
