"""What the lab needs from the machine that it runs on."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from tests.lab import cache
from tests.lab.shell import run
from tests.lab.wheels import has_pip

# Debian package: a file that shows it is there.
TOOLS = {
    "apt-utils": "/usr/bin/apt-ftparchive",
    "bubblewrap": "/usr/bin/bwrap",  # for the stacks that tests bring up in a temporary HOME
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-trixie-stable.gpg",
    "e2fsprogs": "/usr/bin/chattr",
    "iproute2": "/bin/ip",
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "openssh-client": "/usr/bin/ssh",
    "rsync": "/usr/bin/rsync",
    "systemd-container": "/usr/bin/systemd-nspawn",
}
VM_TOOLS = {
    "qemu-system-x86": "/usr/bin/qemu-system-x86_64",
    "qemu-utils": "/usr/bin/qemu-img",
}


def unavailable() -> str | None:
    """Why the lab cannot run here, or None if it can."""
    if sys.platform != "linux":
        return "the lab needs Linux"
    if os.geteuid() != 0:
        return "the lab needs root"
    if not shutil.which("apt-get"):
        return "the lab needs a machine with apt, such as Debian"
    probe = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True, check=False
    )
    if probe.returncode:
        return "the lab needs to create namespaces, which this machine forbids"
    if not any(os.access(path, os.W_OK) for path in ("/sys/fs/cgroup/pids", "/sys/fs/cgroup/cgroup.procs")):
        return "the lab needs to create cgroups, and /sys/fs/cgroup is read-only"
    return None


def install_tools(*, vm: bool) -> None:
    tools = TOOLS | VM_TOOLS if vm else TOOLS
    missing = [package for package, file in tools.items() if not Path(file).exists()]
    if not has_pip() and not Path("/usr/lib/python3/dist-packages/pip").exists():
        missing.append("python3-pip")
    if missing:
        _apt_install(missing)


def _apt_install(wanted: Iterable[str]) -> None:
    print(f"lab: installing {', '.join(wanted)}", file=sys.stderr)
    cache.root().mkdir(mode=0o700, parents=True, exist_ok=True)
    # Both variables tell package scripts to leave the running system's services alone.
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "SYSTEMD_OFFLINE": "1", "RUNLEVEL": "1"}
    apt = ("apt-get", "--yes", "-o", "DPkg::Lock::Timeout=300", "-o", "DPkg::Options::=--force-unsafe-io")
    with (cache.root() / ".apt.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A broken third-party source must not matter; the install fails if Debian's own is missing.
        subprocess.run([*apt, "update"], capture_output=True, check=False)
        run(*apt, "install", "--no-install-recommends", *wanted, env=env)
