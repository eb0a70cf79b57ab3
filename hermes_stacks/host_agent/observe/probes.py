"""Tries things as other accounts than root. No packet that is sent here can leave the host."""

from __future__ import annotations

import errno
import os
import pwd
import re
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.sandbox.network_rules import host_addresses
from hermes_stacks.host_agent.system.users import STRANGER, as_user

LOOPBACK = "127.63.0.1"
# The firewall treats a group as it does another machine, yet with no hops to live it stays here.
ELSEWHERE = "239.255.63.1"
_RESOLVER_SOCKETS = r"(/var)?/run/(systemd/resolve|nscd)/"
_RESOLVED = "org.freedesktop.resolve1"
_STUBS = ("127.0.0.53", "127.0.0.54")  # systemd-resolved's
_IP_UNICAST_IF = 50
_WORDS = {errno.ECONNREFUSED: "refused", errno.EHOSTUNREACH: "prohibited", errno.EPERM: "prohibited"}


def _as(uid: int, attempt: Callable[..., Any], *arguments: Any) -> Any:
    def worded() -> Any:
        try:
            return attempt(*arguments)
        except OSError as error:
            return _WORDS.get(error.errno or 0, str(error))

    return as_user(uid, worded)


def _identities(account: str) -> dict[str, int]:
    uids = {"root": 0, "account": pwd.getpwnam(account).pw_uid, "stranger": STRANGER}
    with suppress(FileNotFoundError):
        for owner, *span in (line.split(":") for line in Path("/etc/subuid").read_text().split()):
            if owner in (account, str(uids["account"])):
                uids["subordinate"] = int(span[0]) + int(span[1]) - 1
    return uids


def _each(account: str, attempt: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    return {who: _as(uid, attempt, *arguments) for who, uid in _identities(account).items()}


def _connect(address: tuple[str, int]) -> str:
    socket.create_connection(address, timeout=10).close()
    return "reached"


def _send(port: int) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        sender.sendto(b"", (ELSEWHERE, port))
    return "reached"


def _send_to_local_resolver() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"", (LOOPBACK, 53))
    return "reached"


def ways_out(account: str) -> dict[str, dict[str, str]]:
    """Tries each way out of the host as each identity, and returns the outcomes."""
    return {
        "a bare address": _each(account, _send, 443),
        "a DNS server": _each(account, _send, 53),
        "the host's own DNS server": _each(account, _send_to_local_resolver),
    }


def _send_over_loopback(address: str) -> str:
    """Sends a packet for the address to the loopback device. The firewall still judges it by its address."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, _IP_UNICAST_IF, socket.if_nametoindex("lo").to_bytes(4, "big"))
        sender.bind((LOOPBACK, 0))  # by which the firewall leaves it out of the denials
        sender.sendto(b"", (address, 9))
    return "reached"


def addresses(account: str, samples: list[str]) -> dict[str, dict[str, str]]:
    """Sends a packet to each IPv4 address as each identity, and returns the outcomes."""
    return {address: _each(account, _send_over_loopback, address) for address in samples}


def own_addresses() -> list[str]:
    return [address for address in host_addresses() if ":" not in address]


def _open_socket(path: str) -> str:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(path)
    return "reached"


def _reach_stub(address: str, kind: int) -> str:
    """Sends one byte to a stub resolver. That is less than a query, so it is passed on to no server."""
    with socket.socket(type=kind) as sender:
        sender.settimeout(10)
        sender.bind((LOOPBACK, 0))  # by which the firewall leaves it out of the denials
        sender.connect((address, 53))
        sender.send(b"\0")
    return "reached"


def _ask_over_bus() -> str:
    """Asks systemd-resolved over D-Bus for `localhost`, a name that it answers by itself."""
    manager = [_RESOLVED, "/org/freedesktop/resolve1", "org.freedesktop.resolve1.Manager"]
    call = ["busctl", "call", *manager, "ResolveHostname", "isit", "0", "localhost", "0", "0"]
    answer = subprocess.run(call, capture_output=True, text=True)
    return "reached" if answer.returncode == 0 else answer.stderr.strip()


def _is_on_bus(name: str) -> bool:
    return subprocess.run(["busctl", "status", name], capture_output=True).returncode == 0


def _listening(*options: str) -> list[str]:
    return subprocess.check_output(["ss", "-Hln", *options], text=True).split()


def resolvers(account: str) -> dict[str, dict[str, str]]:
    """Tries each way to have a service of the host look a name up. The result is as from `ways_out`."""
    paths = {word for word in _listening("--unix") if re.match(_RESOLVER_SOCKETS, word)}
    ways = {f"the socket {path}": _each(account, _open_socket, path) for path in sorted(paths)}
    for protocol, kind in (("TCP", socket.SOCK_STREAM), ("UDP", socket.SOCK_DGRAM)):
        for stub in (stub for stub in _STUBS if _listening(f"--{protocol.lower()}", "src", f"{stub}:53")):
            ways[f"{stub} port 53, by {protocol}"] = _each(account, _reach_stub, stub, kind)
    # Root's call starts a systemd-resolved that is enabled and stopped, as the account's would.
    if _ask_over_bus() == "reached" or _is_on_bus(_RESOLVED):
        ways["systemd-resolved over D-Bus"] = _each(account, _ask_over_bus)
    return ways


def _connect_to_own_port() -> str:
    with socket.create_server((LOOPBACK, 0)) as server:
        return _connect(server.getsockname())


def local_ports(account: str) -> dict[str, dict[str, str]]:
    with socket.create_server((LOOPBACK, 0)) as roots:
        return {
            "foreign": _each(account, _connect, roots.getsockname()),
            "own": _each(account, _connect_to_own_port),
        }


def port(account: str, number: int) -> dict[str, str]:
    return _each(account, _connect, ("127.0.0.1", number))


def _ask_proxy(proxy: tuple[str, int], destination: str) -> str:
    with socket.create_connection(proxy, timeout=30) as connection:
        connection.sendall(f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n".encode())
        answer = connection.recv(4096).decode(errors="replace")
    reason = re.search(r"^X-Denied-For: (\w+)", answer, re.MULTILINE)
    return f"denied for its {reason[1]}" if reason else answer.partition("\r")[0]


def proxy(account: str, policy: str, address: str, number: int) -> dict[str, Any]:
    config = Path(policy, "proxy.conf").read_text()
    if not (listens := re.search(r"^http_port (127\.[\d.]+):", config, re.MULTILINE)):
        raise Refused(f"{policy}/proxy.conf names no loopback address")
    if not subprocess.check_output(["ip", "address", "show", "to", address]):  # or the probe would travel
        raise Refused(f"the host has lost the proxy's address, {address}")
    uid = _identities(account)["account"]
    patterns = re.findall(r"^acl listed .* \^(.*)\$$", config, re.MULTILINE)
    return {
        "hosts": [pattern.replace("[a-z0-9_.-]+", "*").replace("\\", "") for pattern in patterns],
        "refused": re.findall(r"^acl private dst (.*)$", config, re.MULTILINE)
        if "\nhttp_access deny private " in config
        else [],
        "unlisted": _as(uid, _ask_proxy, (address, number), f"{LOOPBACK}:9"),
        "loopback": _as(uid, _ask_proxy, (address, number), "localhost:9"),
        "borrowed": _as(STRANGER, _connect, (listens[1], number)),
    }


@contextmanager
def _process_of(uid: int) -> Iterator[int]:
    gid = pwd.getpwuid(uid).pw_gid
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=uid, group=gid, extra_groups=[]) as process:
        yield process.pid


def _sees(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}/cmdline")


def _systemd_tells() -> bool:
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]
    call = ["busctl", "call", *manager, "GetUnitProcesses", "s", "init.scope"]
    return subprocess.run(call, capture_output=True).returncode == 0


def processes(account: str) -> dict[str, dict[str, bool]]:
    """Tells which identities see a process of the account's, one of a stranger's, and systemd's list."""
    with _process_of(_identities(account)["account"]) as own, _process_of(STRANGER) as foreign:
        return {
            "own": _each(account, _sees, own),
            "foreign": _each(account, _sees, foreign),
            "systemd": _each(account, _systemd_tells),
        }
