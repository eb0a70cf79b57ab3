"""The lab's closed network: one bridge, and no route to anywhere else."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network

from tests.lab.shell import run

BRIDGE = "lab0"
SUBNET = IPv4Network("10.77.0.0/16")
CONTROLLER_ADDRESS = str(SUBNET[1])


def host_address(number: int) -> str:
    return str(SUBNET[256 + number])


def create() -> None:
    """Set up the current network namespace, which must be the lab's own."""
    run("ip", "link", "set", "lo", "up")
    # Without a fixed MAC, a bridge takes one of its ports', and loses it when that host stops.
    run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{CONTROLLER_ADDRESS}/{SUBNET.prefixlen}", "dev", BRIDGE)
    run("ip", "link", "set", BRIDGE, "up")


@contextmanager
def tap(name: str) -> Iterator[None]:
    """A port on the bridge for a virtual machine."""
    run("ip", "tuntap", "add", name, "mode", "tap")
    try:
        run("ip", "link", "set", name, "master", BRIDGE, "up")
        yield
    finally:
        run("ip", "link", "delete", name)
