"""Asks the kernel and systemd about a stack's processes, and ends stray gateways."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

from hermes_stacks.host_agent.protocol import Refused

DELETED = " (deleted)"
_OF_A_UNIT = (
    "ActiveState,SubState,Result,MainPID,ExecMainStatus,FreezerState,TasksCurrent,TasksMax,"
    "ActiveEnterTimestampMonotonic"
)


def run(command: list[str], seconds: float | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command in a session of its own. One that takes longer than `seconds` is killed, and fails."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return subprocess.CompletedProcess(command, 1, "", f"there was no answer in {seconds} s")
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def forked(work: Callable[[], str]) -> tuple[int, int]:
    """Starts `work` in a child process. Returns its id, and the pipe through which the result comes."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "wb") as pipe:
                pipe.write(work().encode())
        finally:
            os._exit(0)
    os.close(writing)
    return child, reading


def unit_property(unit: str, name: str) -> str:
    return run(["systemctl", "show", f"--property={name}", "--value", unit]).stdout.strip()


def unit_states(units: list[str]) -> dict[str, dict[str, str]]:
    """Returns the properties of each unit, with one call of systemctl for all of them."""
    if not units:
        return {}
    done = run(["systemctl", "show", f"--property={_OF_A_UNIT}", "--", *units])
    if done.returncode:
        raise Refused(f"systemd does not answer: {done.stderr.strip()}")
    blocks = (re.findall(r"(?m)^(\w+)=(.*)", block) for block in done.stdout.split("\n\n"))
    return {unit: dict(block) for unit, block in zip(units, blocks)}


def read(pid: str, name: str) -> str:
    """Reads a process's file in /proc. Returns "" once the process has ended."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # a Path costs more than the reading
            return os.fsdecode(file.read())
    except OSError:
        return ""


def open_files(pid: str) -> list[str]:
    """Lists the paths of a process's open files. That of a deleted file ends with DELETED."""
    found = []
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(folder := f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                found.append(os.readlink(f"{folder}/{descriptor}"))
    return found


def hermes_process(main: str) -> tuple[str, str]:
    """Finds the Hermes that a main process is or supervises. Returns its number here, and behind its wall."""
    held = [found[1] for path in open_files(main) if (found := re.fullmatch(r"/proc/(\d+)", path))]
    pid = held[0] if held and "/enter\0" in read(main, "cmdline") else main
    own = re.search(r"^NSpid:.*?(\d+)$", read(pid, "status"), re.MULTILINE)
    return pid, own[1] if own else pid


def _has_home(pid: str, home: str) -> bool:
    """Tells a Hermes, walled or not, from a command in a sandbox, which can give a file any name."""
    if os.path.samefile(f"/proc/{pid}/ns/pid", "/proc/self/ns/pid"):
        return True
    return os.path.samefile(f"/proc/{pid}/root{os.path.realpath(home)}", home)


def _of_user(uid: int) -> Iterator[str]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.stat(f"/proc/{pid}").st_uid == uid:
                yield pid
        except OSError:
            continue


def memory_by_slice() -> Counter[int]:
    """Returns the bytes that each account's processes hold, by uid. Caches, which give way, do not count."""
    used: Counter[int] = Counter()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        owner = re.search(r"/user-(\d+)\.slice/", read(pid, "cgroup"))
        if owner and (pages := read(pid, "statm").split()):
            used[int(owner[1])] += (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE")
    return used


def stray_gateways(home: str, account: str | None, unit: str) -> list[int]:
    """Lists the process ids of the stack's gateways that run outside its unit.

    A gateway keeps its home's lock open, whatever it is called. Your own account may have other homes.
    """
    found, lock = [], f"{'' if account else os.path.realpath(home)}/gateway.lock"
    with contextlib.suppress(KeyError):  # no account yet
        uid = pwd.getpwnam(account).pw_uid if account else os.getuid()
        for process in _of_user(uid):
            with contextlib.suppress(OSError):
                if (
                    f"/{unit}" not in read(process, "cgroup")
                    and _has_home(process, home)
                    and any(path.endswith((lock, lock + DELETED)) for path in open_files(process))
                ):
                    found.append(int(process))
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


@cache
def listening() -> list[list[str]]:
    return [line.split() for line in subprocess.check_output(["ss", "-Hltne"], text=True).splitlines()]


def listeners(account: str) -> list[str]:
    """Lists the account's listening TCP sockets, as `address:port`."""
    owner = f"uid:{pwd.getpwnam(account).pw_uid}"
    return sorted(row[3] for row in listening() if owner in row)
