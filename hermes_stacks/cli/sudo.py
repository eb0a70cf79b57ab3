"""Asks for sudo's password before Pulumi starts, since nothing can prompt from inside it."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

from hermes_stacks.backends.base import Context
from hermes_stacks.host_agent.system import machine
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.spec.host import Host
from hermes_stacks.trees import Tree


def _needs_root(context: Context, *, installing: bool) -> bool:
    stack = context.stack
    if not (stack.host.is_local and stack.host.sudo):
        return False
    probes = [list(role.needs_root_unless) for role in make_plan(context).roles]
    return stack.dedicated or (installing and machine.needs_root(probes))


def _renew() -> None:
    while True:
        time.sleep(60)
        subprocess.run(["sudo", "-n", "-v"], capture_output=True)


def ask_for_sudo(
    contexts: Iterable[Context], sites: Iterable[Tree] = (), *, installing: bool = False
) -> None:
    """Asks for sudo's password if a local stack needs root, and keeps the ticket fresh.

    `sites` come from the state. Without a password, the run itself says what an administrator must do.
    """
    if os.getuid() == 0 or not sys.stdin.isatty() or not shutil.which("sudo"):
        return
    has_account = any(site.get("account") and Host.model_validate(site["host"]).is_local for site in sites)
    if has_account or any(_needs_root(context, installing=installing) for context in contexts):
        if subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode:
            print(
                "This needs root on this machine, to install packages or to use a dedicated account.",
                file=sys.stderr,
            )
            subprocess.run(["sudo", "-v"])
        threading.Thread(target=_renew, daemon=True).start()
