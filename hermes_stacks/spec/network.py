"""Which addresses are not the internet, and which of them a stack may list."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any

from pydantic import BeforeValidator

from hermes_stacks.spec.base import Invalid

Network = IPv4Network | IPv6Network
UNFILTERED = "unfiltered"
# For the checks, whose packets stay on the host. The public one is reserved for documentation.
PUBLIC_SAMPLE = "203.0.113.63"
_SAMPLES = ("10.63.63.63", "100.127.63.63", "169.254.63.63", "172.31.63.63", "192.168.63.63")


def _networks(*lines: str) -> list[Network]:
    return [ip_network(word) for word in " ".join(lines).split()]


_THIS_HOST = _networks("0.0.0.0/8 127.0.0.0/8 ::/127")
_PRIVATE = _networks(
    "10.0.0.0/8 100.64.0.0/10 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16",
    "224.0.0.0/4 240.0.0.0/4 168.63.129.16/32 64:ff9b:1::/48 fc00::/7 fe80::/10 fec0::/10 ff00::/8",
)
# Where clouds serve a machine's credentials. Listing a network around one of them does not open it.
_METADATA = _networks(
    "169.254.169.254/32 169.254.170.0/24 100.100.100.200/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128"
)


def _within(inner: Network, outer: Network) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _without(networks: list[Network], holes: list[Network]) -> list[Network]:
    for hole in holes:
        around: list[Any] = [each for each in networks if _within(hole, each)]
        networks = [each for each in networks if each not in around and not _within(each, hole)]
        networks += [part for each in around for part in each.address_exclude(hole)]
    return networks


def refused_networks(listed: list[str]) -> list[str]:
    """Return all that is neither the internet nor listed. No two of them overlap."""
    opened = [
        part
        for network in map(ip_network, listed)
        for part in _without([network], [each for each in _METADATA if not _within(network, each)])
    ]
    return [str(network) for network in _without([*_THIS_HOST, *_PRIVATE], opened)]


def samples_of(refused: list[str]) -> list[str]:
    """Return an address of each kind of private network, unless it is not among the refused ones."""
    return [each for each in _SAMPLES if any(ip_address(each) in ip_network(network) for network in refused)]


def _private_network(value: Any) -> str:
    if value == UNFILTERED:
        return UNFILTERED
    try:
        network = ip_network(str(value).strip().replace("%", "?"), strict=False)  # no interface's name
    except ValueError:
        raise Invalid(f"`{value}` is not a network", "write it like 192.168.1.0/24 or 10.0.0.5") from None
    if any(_within(network, each) for each in _THIS_HOST):
        raise Invalid(f"`{value}` is the host itself", "list its ports in `account.host_ports`")
    if not any(_within(network, each) for each in _PRIVATE):
        raise Invalid(
            f"`{value}` is not within a private network", "list only private ones; public addresses are open"
        )
    return str(network)


PrivateNetworks = Annotated[
    list[Annotated[str, BeforeValidator(_private_network)]],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]
    ),
]
