"""What the kernel and systemd say of a stack's processes."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import subprocess
import time
from pathlib import Path

DELETED = " (deleted)"


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, start_new_session=True
    )


def unit_property(unit: str, name: str) -> str:
    return run(["systemctl", "show", f"--property={name}", "--value", unit]).stdout.strip()


def read(pid: str, name: str) -> str:
    """Empty once it has ended."""
    try:
        return os.fsdecode(Path("/proc", pid, name).read_bytes())
    except OSError:
        return ""


def open_files(pid: str) -> list[str]:
    """One that has lost its name ends with DELETED."""
    found = []
    for descriptor in Path("/proc", pid, "fd").glob("*"):
        with contextlib.suppress(OSError):
            found.append(os.readlink(descriptor))
    return found


def stray_gateways(home: str, account: str | None, unit: str) -> list[int]:
    """A gateway keeps its home's lock open, whatever it is called. Your own may have other homes."""
    found, lock = [], f"{'' if account else os.path.realpath(home)}/gateway.lock"
    with contextlib.suppress(KeyError):  # no account yet
        uid = pwd.getpwnam(account).pw_uid if account else os.getuid()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (
                    re.search(rf"^Uid:\t{uid}\t", read(process.name, "status"), re.MULTILINE)
                    and f"/{unit}" not in read(process.name, "cgroup")
                    and (process / "ns/pid").samefile("/proc/self/ns/pid")  # not a sandbox's
                    and any(path.endswith((lock, lock + DELETED)) for path in open_files(process.name))
                ):
                    found.append(int(process.name))
    return found


def end_stray_gateways(home: str, account: str | None, unit: str) -> None:
    deadline, asked = time.monotonic() + 20, set()
    while (strays := stray_gateways(home, account, unit)) and time.monotonic() < deadline + 10:
        for pid in strays:
            with contextlib.suppress(ProcessLookupError):
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
        asked.update(strays)
        time.sleep(0.2)


def listeners(account: str) -> list[str]:
    """The account's, as `address:port`."""
    rows = map(str.split, subprocess.check_output(["ss", "-Hltne"], text=True).splitlines())
    return sorted(row[3] for row in rows if f"uid:{pwd.getpwnam(account).pw_uid}" in row)
