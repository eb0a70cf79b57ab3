"""Identifies a host, and finds out what it supports."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal, TypedDict

from hermes_stacks.host_agent.protocol import Refused

Obstacle = Literal["", "system", "namespaces", "program"]
BWRAP_PROBE = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true")
_MACHINE_ID = Path("/etc/machine-id")
_OS_RELEASE = Path("/etc/os-release")
_IOREG = ("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
# Fedora and the RHEL family are let through, but have never been run, so no message recommends them.
_OLDEST_RELEASES = {
    "debian": 11,
    "ubuntu": 22,
    "fedora": 0,
    "rhel": 9,
    "centos": 9,
    "rocky": 9,
    "almalinux": 9,
    "ol": 9,
}


def _platform_uuid() -> list[str]:
    """Returns a Mac's hardware UUID, or [] elsewhere. Its host name changes with the network."""
    if platform.system() != "Darwin":
        return []
    listing = subprocess.run(_IOREG, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    return re.findall(r'"IOPlatformUUID" = "([^"]+)"', listing)


def _identities() -> list[str]:
    """Lists the ids of this machine, the best first, hashed as machine-id(5) asks.

    Earlier versions knew a Mac by its name.
    """
    machine_id = _MACHINE_ID.read_text().strip() if _MACHINE_ID.exists() else ""
    names = [*_platform_uuid(), machine_id or platform.node()]
    return [hashlib.sha256(f"hermes-stacks {name}".encode()).hexdigest()[:16] for name in names]


def require(expected: str | None) -> None:
    if expected and expected not in _identities():
        raise Refused(
            "this is not the machine that the stack was set up on, so nothing was changed. To move a stack, "
            "put its old `host` back and run `move`; if that host is gone, run `destroy --forget`."
        )


def why_unsupported() -> str | None:
    text = _OS_RELEASE.read_text() if _OS_RELEASE.exists() else ""
    release = dict(re.findall(r'^(\w+)="?(.*?)"?$', text, re.MULTILINE))
    if release.get("ID") == "debian" and "VERSION_ID" not in release:
        return None  # testing and unstable have no number
    major = release.get("VERSION_ID", "").partition(".")[0]
    if not major.isdigit() or int(major) < _OLDEST_RELEASES.get(release.get("ID", ""), sys.maxsize):
        return (
            f"{release.get('PRETTY_NAME', platform.system())} is not a supported system. Use Debian 11+, "
            "Ubuntu 22.04+, or your own account with `host.sudo: false`."
        )
    return None


class _Address(TypedDict, total=False):
    """The address at which another host would reach this one. Only the operator's side knows it."""

    hostname: str
    port: int


class Facts(_Address):
    id: str
    home: str
    """The login's home folder."""
    python: str
    architecture: str
    host_keys: list[str]


def facts() -> Facts:
    keys = sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))
    return {
        "id": _identities()[0],
        "home": os.path.expanduser("~"),
        "python": sys.executable,
        "architecture": platform.machine(),
        "host_keys": [" ".join(key.read_text().split()[:2]) for key in keys if os.access(key, os.R_OK)],
    }


def succeeds(command: list[str]) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def needs_root(probes: list[list[str]]) -> bool:
    return not why_unsupported() and not all(map(succeeds, probes))


def gets_root(probes: list[list[str]]) -> bool:
    return needs_root(probes) and (os.getuid() == 0 or succeeds(["sudo", "-n", "true"]))


def wall_obstacle(may_sudo: bool) -> Obstacle:
    """Says what keeps the login from running bwrap, unless that is something which root will remove."""
    if platform.system() != "Linux":
        return "system"
    if succeeds(list(BWRAP_PROBE)):
        return ""
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "true"]
    if may_sudo and gets_root([["false"]]):
        switch = Path("/proc/sys/user/max_user_namespaces")
        is_switched_off = switch.exists() and switch.read_text().strip() == "0"  # the role says what to do
        as_root = unshare if os.getuid() == 0 else ["sudo", "-n", *unshare]
        return "" if is_switched_off or succeeds(as_root) else "namespaces"
    return "program" if succeeds(unshare) else "namespaces"
