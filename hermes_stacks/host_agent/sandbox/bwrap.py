"""Starts bwrap sandboxes for what the agent runs: its commands on that backend, and sidecars on any."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any, NoReturn

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.sandbox.file_view import FileView
from hermes_stacks.host_agent.sandbox.private_network import connecting_options

INIT = "/run/hermes-stacks/init"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED = ("USER", "LOGNAME", "LANG", "TERM", "TZ")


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


def start(
    script: Path, policy: dict[str, Any], view: FileView, variables: dict[str, str], command: list[str]
) -> NoReturn:
    """Becomes the sandbox. Without a command, its first process serves Hermes's plugin."""
    options = ["--unshare-all"]
    if "filter" in policy:
        options += connecting_options(policy["filter"])
    elif policy["network"]:
        options += ["--share-net"]
    options += ["--new-session", "--cap-drop", "ALL", "--chdir", policy["workdir"]]
    # A server ends when Hermes's socket closes. --die-with-parent would tie it to one of Hermes's threads.
    options += ["--die-with-parent"] if command else ["--as-pid-1"]
    view.bind(script.with_name("bubblewrap-init"), INIT, writable=False)
    view.bind(archive := running_archive(), Path(INIT).with_name(archive.name), writable=False)
    options += [*view.arguments, "--remount-ro", "/"]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    bwrap, _ = bwrap_command(options, {"PATH": SYSTEM_PATH, **inherited, **variables})
    init = [os.path.realpath(sys.executable), "-IS", INIT, json.dumps(policy["limits"])]
    os.execve(bwrap[0], [*bwrap, *init, *command], {})
