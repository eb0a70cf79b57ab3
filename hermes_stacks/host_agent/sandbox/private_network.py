"""Connects a sandbox's empty network namespace to the internet, without root.

The rules are loaded before slirp4netns starts, so a failure leaves the sandbox with no network.
Both are done from outside, with rights over the namespace that its commands lack.
"""

from __future__ import annotations

import ctypes
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.sandbox.network_rules import (
    SLIRP_NETWORK,
    WAY_OUT,
    ipv4_addresses,
    network_program,
    slirp_rules,
)

_NS_GET_USERNS = 0xB701
_CAP_NET_ADMIN, _CAPABILITY_VERSION, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 12, 0x20080522, 47, 2


def _is_our_user_namespace(descriptor: int) -> bool:
    return os.path.samestat(os.fstat(descriptor), os.stat("/proc/self/ns/user"))


def _administer(network: int, owner: int) -> None:
    """Enters a network namespace, with the right to change it also after an exec."""
    libc = ctypes.CDLL(None, use_errno=True)
    for descriptor in [network] if _is_our_user_namespace(owner) else [owner, network]:
        if libc.setns(descriptor, 0):
            raise OSError(ctypes.get_errno(), "its namespace cannot be entered")
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    sets[2] |= 1 << _CAP_NET_ADMIN  # the inheritable ones
    libc.capset(header, sets)
    libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, (_PR_CAP_AMBIENT_RAISE, _CAP_NET_ADMIN, 0, 0)))
    with suppress(OSError):  # where /proc/sys is read-only, 127.0.0.1 leads nowhere
        Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
        # Or an address would appear a second later, and Chromium would drop its connections.
        Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")


def _load_rules(rules: str, network: int, owner: int) -> None:
    try:
        done = subprocess.run(
            [network_program("nft"), "-f", "-"],
            input=rules,
            capture_output=True,
            text=True,
            preexec_fn=lambda: _administer(network, owner),
        )
    except subprocess.SubprocessError:
        raise OSError("the account has no rights over its namespace") from None
    if done.returncode:
        raise OSError(f"nft said: {done.stderr.strip()[:300]}")


def _start_slirp(network: int, owner: int, *, has_host_ports: bool) -> subprocess.Popen[bytes]:
    """Starts slirp4netns on the namespace, and waits until it is ready. It ends when this process does."""
    (ready, says_ready), (ending, _kept_open) = os.pipe(), os.pipe()
    command = [network_program("slirp4netns"), "--configure", "--mtu=65520", f"--cidr={SLIRP_NETWORK}"]
    command += [f"--ready-fd={says_ready}", f"--exit-fd={ending}", "--netns-type=path", "--enable-seccomp"]
    command += [] if has_host_ports else ["--disable-host-loopback"]
    # Otherwise programs would try IPv6 first, also on a host that has none.
    has_ipv4 = any(line.split()[1] == "00000000" for line in Path("/proc/net/route").read_text().splitlines())
    command += [] if has_ipv4 else ["--enable-ipv6"]
    command += [] if _is_our_user_namespace(owner) else [f"--userns-path=/proc/self/fd/{owner}"]
    with open(os.memfd_create("slirp4netns"), "w+") as log:
        slirp = subprocess.Popen(
            [*command, f"/proc/self/fd/{network}", "tap0"],
            pass_fds=(says_ready, ending, network, owner),
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        os.close(says_ready)
        if not os.read(ready, 1):
            log.seek(0)
            raise OSError(f"slirp4netns said: {' '.join(log.read().split())[-300:]}")
    return slirp


def _connect(process: int, network_filter: dict[str, Any]) -> subprocess.Popen[bytes]:
    network = os.open(f"/proc/{process}/ns/net", os.O_RDONLY)
    if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
        raise OSError("it has no namespace of its own")
    # Not the process's own user namespace, which may be a second one, inside this.
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    _load_rules(slirp_rules(network_filter), network, owner)
    deadline = time.monotonic() + 30
    while not ipv4_addresses(process) and time.monotonic() < deadline:  # bwrap fails unless it sets up lo
        time.sleep(0.002)
    return _start_slirp(network, owner, has_host_ports=bool(network_filter["host_ports"]))


def _wait_for_end(process: int) -> None:
    try:
        select.select([os.pidfd_open(process)], [], [])
    except (OSError, AttributeError):  # before Linux 5.3
        while os.path.exists(f"/proc/{process}"):
            time.sleep(2)


def _serve(find_process: Callable[[], int], network_filter: dict[str, Any], done: int) -> None:
    process = find_process()
    try:
        slirp = _connect(process, network_filter)
    except OSError as error:
        if os.path.exists(f"/proc/{process}/ns/net"):  # or it has said itself why it ended
            print(
                f"hermes-stacks: the sandbox's network was not set up: {error}. {WAY_OUT}.", file=sys.stderr
            )
            sys.stderr.flush()
            os.kill(process, signal.SIGKILL)
        return
    os.close(2)
    os.write(done, b"1")
    _wait_for_end(process)
    slirp.kill()
    slirp.wait()


def _in_background(find_process: Callable[[], int], network_filter: dict[str, Any], *kept: int) -> int:
    """Starts a process that serves the sandbox until it ends. Returns a pipe that gets a byte on success."""
    outcome, done = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.close(done)
        return outcome
    try:
        os.setsid()
        os.chdir("/")
        if not os.fork():
            for stream in (0, 1):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, done, *kept}:
                with suppress(OSError):
                    os.close(descriptor)
            _serve(find_process, network_filter, done)
    finally:
        os._exit(0)


def connect_process(process: int, network_filter: dict[str, Any]) -> bool:
    """Connects a running sandbox. If that fails, kills it, says why on standard error and returns False."""
    with open(_in_background(lambda: process, network_filter), "rb") as outcome:
        return bool(outcome.read(1))


def connecting_options(network_filter: dict[str, Any]) -> list[str]:
    """Returns options for the bwrap that this process becomes. They connect it before its command runs."""
    told, tells = os.pipe()

    def find_process() -> int:
        with open(told) as info:
            return int(json.load(info)["child-pid"])

    outcome = _in_background(find_process, network_filter, told)
    os.close(told)
    for descriptor in (tells, outcome):
        os.set_inheritable(descriptor, True)
    return ["--info-fd", str(tells), "--block-fd", str(outcome)]
