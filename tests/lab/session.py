"""Entering a lab: new PID, mount and network namespaces.

The lab's first process is PID 1 of its namespace. When it ends, for any reason, the kernel ends every
other process in the lab, and the mounts and the network go with them.
"""

import ctypes
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from tests.lab import cache, network, state
from tests.lab.shell import CommandError, LabError, run

CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x20000000, 0x40000000
PR_SET_PDEATHSIG = 1
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 10


def run_in_lab(start_hosts: Callable[[], object], command: Sequence[str]) -> int:
    """Start hosts in a new lab, run `command` beside them, and return its exit code."""
    with state.new_lab() as directory, open("/proc/self/ns/pid") as own_namespace:
        _libc("unshare", CLONE_NEWPID)
        init = os.fork()
        if init == 0:
            _init(directory, start_hosts, command)
        _libc("setns", own_namespace.fileno(), CLONE_NEWPID)
        handle = os.pidfd_open(init)
        for number in (signal.SIGINT, *STOP_SIGNALS):
            signal.signal(number, lambda number, _: _forward(handle, number))
        return _exit_code(os.waitpid(init, 0)[1])


def _forward(handle: int, number: int) -> None:
    # Once the lab has ended, a signal does nothing, so that cleaning up finishes.
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, number)


def _init(directory: Path, start_hosts: Callable[[], object], command: Sequence[str]) -> NoReturn:
    code = 1
    try:
        _libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
        for number in (signal.SIGINT, *STOP_SIGNALS):
            signal.signal(number, lambda number, _: os._exit(128 + number))
        _close(directory)
        start_hosts()
        code = _supervise(command)
    except (LabError, CommandError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def _close(directory: Path) -> None:
    _libc("unshare", CLONE_NEWNS | CLONE_NEWNET)
    run("mount", "--make-rprivate", "/")
    run("mount", "-t", "proc", "proc", "/proc")
    run("mount", "--bind", directory / "ssh_config.d", "/etc/ssh/ssh_config.d")
    network.create()
    os.environ.update(HERMES_LAB=str(directory), HERMES_LAB_CACHE=str(cache.root()))


def _supervise(command: Sequence[str]) -> int:
    child = subprocess.Popen(command)

    def stop(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to the command itself, which may well want to carry on.
        if number == signal.SIGINT and _in_foreground():
            return
        os.kill(child.pid, number)
        signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + number))
        signal.alarm(GRACE_SECONDS)

    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, stop)
    # PID 1 inherits every orphan, and must reap them.
    while (ended := os.wait())[0] != child.pid:
        pass
    return _exit_code(ended[1])


def _in_foreground() -> bool:
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return 128 - code if code < 0 else code


def _libc(function: str, *arguments: int) -> None:
    # os.unshare and os.setns arrive with Python 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
