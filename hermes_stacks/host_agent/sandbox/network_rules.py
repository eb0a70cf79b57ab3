"""The nftables rules for a sandbox's own network namespace.

A `filter` in a guard's policy has the `refused` networks, and the `host_ports` that are open.
"""

from __future__ import annotations

import os
import re
import shutil
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

SLIRP_NETWORK, _SLIRP_HOST, _SLIRP_RESOLVER = "169.254.30.0/24", "169.254.30.2", "169.254.30.3"
# Addresses at which slirp4netns and pasta may offer the host's loopback.
_HOST_ALIASES = ("10.0.2.2", "169.254.1.2", "fd00::2")
WAY_OUT = "If this host cannot filter it, set `network: none` or `private_networks: unfiltered`"


def network_program(name: str) -> str:
    if not (found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))):
        raise OSError(f"{name} is missing")
    return found


def ipv4_addresses(process: int | str = "self") -> set[str]:
    """Returns the local IPv4 addresses of a process's network namespace."""
    routes = Path(f"/proc/{process}/net/fib_trie").read_text()
    return set(re.findall(r"-- ([\d.]+)\n(?: +/\d+ .*\n)*? +/32 host LOCAL", routes))


def host_addresses() -> list[str]:
    """Returns this host's own IP addresses, apart from loopback."""
    found = {address for address in ipv4_addresses() if not address.startswith("127.")}
    with suppress(FileNotFoundError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            found.add(socket.inet_ntop(socket.AF_INET6, bytes.fromhex(line.split()[0])))
    return sorted(found - {"::1"})


def _rules_for(addresses: Iterable[str], verdict: str) -> list[str]:
    families: dict[str, set[str]] = {}
    for address in addresses:
        families.setdefault("ip6" if ":" in address else "ip", set()).add(address)
    return [f"{family} daddr {{ {', '.join(sorted(each))} }} {verdict}" for family, each in families.items()]


def _chain(name: str, rules: list[str]) -> str:
    return "\n".join([f"chain {name} {{", *rules, "}"])


def _ports(network_filter: dict[str, Any]) -> str:
    return f"tcp dport {{ {', '.join(map(str, network_filter['host_ports']))} }}"


def filter_rules(network_filter: dict[str, Any], host_aliases: Iterable[str] = _HOST_ALIASES) -> str:
    """Returns the filter's nftables rules, which replace any earlier ones.

    Protocols are numbers, since nft may have no /etc/protocols.
    """
    host = [*host_addresses(), *host_aliases]
    output = [
        "type filter hook output priority 0",
        "ct direction reply accept",
        # Both, since a socket that is bound to a device can send anything to loopback addresses.
        'oifname "lo" fib daddr type local accept',
        "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept",
        "meta l4proto { 6, 17 } ct original proto-dst 53 accept",
        *(_rules_for(host, f"{_ports(network_filter)} accept") if network_filter["host_ports"] else []),
        *_rules_for(host, "goto refuse"),
        *_rules_for(network_filter["refused"], "goto refuse"),
    ]
    refuse = ["meta l4proto 6 reject with tcp reset", "reject with icmpx type admin-prohibited"]
    table = "table inet hermes-stacks"
    return (
        f"{table}\ndelete {table}\n{table} {{\n{_chain('refuse', refuse)}\n{_chain('output', output)}\n}}\n"
    )


def slirp_rules(network_filter: dict[str, Any]) -> str:
    """Returns the filter, with rules that lead 127.0.0.1 to the host's open ports and to its resolver."""
    output = [
        "type nat hook output priority -100",
        *(f"ip daddr 127.0.0.0/8 {kind} dport 53 dnat to {_SLIRP_RESOLVER}" for kind in ("udp", "tcp")),
    ]
    if network_filter["host_ports"]:
        output.append(f"ip daddr 127.0.0.1 {_ports(network_filter)} dnat to {_SLIRP_HOST}")
    leaving = ["type nat hook postrouting priority 100", 'ip saddr 127.0.0.0/8 oifname != "lo" masquerade']
    # slirp4netns takes every address of its IPv6 network for the host.
    rules = filter_rules(network_filter, (_SLIRP_HOST, _SLIRP_RESOLVER, "fd00::/64"))
    return f"{rules}table ip hermes-stacks {{\n{_chain('output', output)}\n{_chain('leaving', leaving)}\n}}\n"
