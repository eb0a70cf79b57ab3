"""What a sandbox with a network filter of its own can reach. No packet that is sent here leaves the host."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from testinfra.host import Host

from hermes_stacks.host_agent.observe import probes
from hermes_stacks.plan.network import commands_filter
from hermes_stacks.proof.catalogue import check, control, expect_none
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.network import PUBLIC_SAMPLE, samples_of

# Prints its process and its port, and ends by itself if we do not end it.
_LISTEN = """
import os, socket, sys, time
server = socket.create_server(("", 0), backlog=512)
if process := os.fork(): print(process, server.getsockname()[1]); sys.exit()
os.closerange(0, 3); time.sleep(120)
"""
# Prints each address that the rules let through. The packets go to the loopback device.
_SEND = """
import socket, sys
for address in sys.argv[1:]:
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.setsockopt(socket.IPPROTO_IP, 50, socket.if_nametoindex("lo").to_bytes(4, "big"))
    try: sender.sendto(b"", (address, 9)); print(address)
    except PermissionError: pass
"""


def answering(shell: Host, addresses: list[str], port: str) -> list[str]:
    attempt = f"timeout 10 bash -c ': <>/dev/tcp/$0/{port}' $each 2>/dev/null && echo $each"
    *found, last = shell.run(
        f"for each in {shlex.join(addresses)}; do {attempt}; done; echo end"
    ).stdout.split()
    control(last == "end", "the addresses could not be tried")
    return list(found)


@contextmanager
def listening(subject: Subject, account: Host) -> Iterator[str]:
    """Yields a port on which the account listens, and which it can reach itself."""
    listener, port = account.check_output("%s -IS -c %s", subject.python, _LISTEN).split()
    try:
        control(answering(account, ["127.0.0.1"], port), "the account missed its own port")
        yield port
    finally:
        account.run("kill %s", listener)


@check(
    "sandbox.networks",
    "Commands have a network, but not the host's ports or a private network that the stack does not list.",
    when=lambda plan: commands_filter(plan.sandbox),
)
def only_the_internet_is_open(sandbox: Host, account: Host, subject: Subject) -> None:
    addresses = ["127.0.0.1", *subject.site.call(probes.own_addresses)[:20]]
    with listening(subject, account) as port:
        expect_none([f"commands reach the host at {each}" for each in answering(sandbox, addresses, port)])
    routes = sandbox.run("command -v timeout && cat /proc/net/route").stdout.splitlines()
    control(len(routes) > 2, "the sandbox has no route, or no `timeout`")
    if sandbox.exists("python3"):
        closed = samples_of(commands_filter(subject.plan.sandbox)["refused"])
        sent = sandbox.run(shlex.join(["python3", "-IS", "-c", _SEND, PUBLIC_SAMPLE, *closed])).stdout.split()
        control(PUBLIC_SAMPLE in sent, "commands cannot send to the internet")
        expect_none([f"commands can send to {each}" for each in closed if each in sent])
