"""Starts bwrap sandboxes for what the agent runs: its commands on that backend, and sidecars on any."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.sandbox.file_view import FileView
from hermes_stacks.host_agent.sandbox.private_network import connecting_options

INIT = "/run/hermes-stacks/init"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED = ("USER", "LOGNAME", "LANG", "TERM", "TZ")
_MOST_ATTEMPTS, _PR_SET_PDEATHSIG = 10, 1


class Attempts:
    """Decides whether bwrap is started again. It fails if a file is replaced just as it mounts that.

    A copy would spare this, but would miss what is later written in place, as to /etc/resolv.conf.
    """

    def __init__(self, view: FileView) -> None:
        self._view, self._left = view, _MOST_ATTEMPTS
        self._report = os.memfd_create("status", 0)
        self.options = ["--json-status-fd", str(self._report)]
        self._seen = self._versions()

    def _versions(self) -> dict[str | Path, tuple[int, int]]:
        found = {}
        for path in self._view.files:
            with suppress(OSError):
                status = os.stat(path)
                found[path] = (status.st_ino, status.st_ctime_ns)  # a new file may get the old number
        return found

    def is_another_due(self, status: int, *read: int) -> bool:
        """Judges bwrap's exit status. For another attempt, it rewinds the descriptors that bwrap has read."""
        # It reports an exit code only for a command that it has started, which must not run twice.
        if status != 1 or b"exit-code" in os.pread(self._report, 2**16, 0):
            return False
        before, self._seen, self._left = self._seen, self._versions(), self._left - 1
        for descriptor in (*self._view.copies, *read):
            os.lseek(descriptor, 0, os.SEEK_SET)
        return self._seen != before and self._left > 0


def bwrap_command(options: list[str], variables: dict[str, str]) -> tuple[list[str], int]:
    """Returns bwrap's command line, and the descriptor from which it reads the rest.

    That way `ps` shows no variable, and none such as LD_PRELOAD acts on bwrap itself.
    """
    if not (program := shutil.which("bwrap")):
        raise OSError("bubblewrap is missing. Run `up`")
    options = [*options, *(word for pair in variables.items() for word in ("--setenv", *pair))]
    if any("\0" in option for option in options):  # it would begin another option
        raise ValueError("a variable has a null character")
    descriptor = os.memfd_create("bwrap", 0)
    os.write(descriptor, b"".join(os.fsencode(option) + b"\0" for option in options))
    os.lseek(descriptor, 0, os.SEEK_SET)
    return [program, "--args", str(descriptor)], descriptor


def exit_status(waited: int) -> int:
    status = os.waitstatus_to_exitcode(waited)
    return 128 - status if status < 0 else status


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0)))


def start(
    script: Path, policy: dict[str, Any], view: FileView, variables: dict[str, str], command: list[str]
) -> NoReturn:
    """Runs the sandbox, and exits as it does. Without a command, its first process serves Hermes's plugin."""
    options = ["--unshare-all"]
    options += ["--share-net"] if "filter" not in policy and policy["network"] else []
    options += ["--new-session", "--cap-drop", "ALL", "--chdir", policy["workdir"]]
    # A server ends when Hermes's socket closes. --die-with-parent would tie it to one of Hermes's threads.
    options += ["--die-with-parent"] if command else ["--as-pid-1"]
    view.bind(script.with_name("bubblewrap-init"), INIT, writable=False)
    view.bind(archive := running_archive(), Path(INIT).with_name(archive.name), writable=False)
    attempts = Attempts(view)
    options += [*attempts.options, *view.arguments, "--remount-ro", "/"]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    init = [os.path.realpath(sys.executable), "-IS", INIT, json.dumps(policy["limits"])]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if command:  # this process is a link in the chain of --die-with-parent
        _die_with_parent()
    while True:
        if not (child := os.fork()):
            _die_with_parent()
            options += connecting_options(policy["filter"]) if "filter" in policy else []
            bwrap, _ = bwrap_command(options, {"PATH": SYSTEM_PATH, **inherited, **variables})
            os.execve(bwrap[0], [*bwrap, *init, *command], {})
        if not attempts.is_another_due(status := exit_status(os.waitpid(child, 0)[1])):
            sys.exit(status)
