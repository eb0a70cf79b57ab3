"""What a host is."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

_OLDEST_RELEASES = {
    "debian": 12,
    "ubuntu": 22,
    "fedora": 0,
    "rhel": 9,
    "centos": 9,
    "rocky": 9,
    "almalinux": 9,
    "ol": 9,
}


class Refused(Exception):
    """The host is not as the operation needs it."""


def identity() -> str:
    """Hashed, as machine-id(5) asks."""
    path = Path("/etc/machine-id")
    raw = (path.read_text().strip() if path.exists() else "") or platform.node()
    return hashlib.sha256(f"hermes-stacks {raw}".encode()).hexdigest()[:16]


def require(expected: str | None) -> None:
    if expected and identity() != expected:
        raise Refused(
            "this is not the machine that the stack was set up on, so nothing was changed. To move a stack, "
            "`destroy` it on the old host first; if that host is gone, run `destroy --forget`."
        )


def why_unsupported() -> str | None:
    path = Path("/etc/os-release")
    release = dict(re.findall(r'^(\w+)="?(.*?)"?$', path.read_text() if path.exists() else "", re.MULTILINE))
    major = release.get("VERSION_ID", "").partition(".")[0]
    if not major.isdigit() or int(major) < _OLDEST_RELEASES.get(release.get("ID", ""), sys.maxsize):
        return (
            f"{release.get('PRETTY_NAME', platform.system())} is not a supported system. Use Debian 12+, "
            "Ubuntu 22.04+, Fedora or the RHEL 9+ family, or your own account with `host.sudo: false`."
        )
    return None


def facts() -> dict[str, Any]:
    keys = sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))
    return {
        "id": identity(),
        "home": os.path.expanduser("~"),
        "python": sys.executable,
        "host_keys": [" ".join(key.read_text().split()[:2]) for key in keys if os.access(key, os.R_OK)],
    }


def _succeeds(command: list[str]) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def needs_root(probes: list[list[str]]) -> bool:
    return not why_unsupported() and not all(map(_succeeds, probes))


def gets_root(probes: list[list[str]]) -> bool:
    return needs_root(probes) and (os.getuid() == 0 or _succeeds(["sudo", "-n", "true"]))
