"""Applies the stack's patches in Hermes's process. docs/hermes.md lists them."""

from __future__ import annotations

import json
import os
import sys
from functools import partial
from pathlib import Path

from hermes_stacks.host_agent.in_hermes.hiding import HiddenFolders
from hermes_stacks.host_agent.in_hermes.log_bound import keep_logs_bounded
from hermes_stacks.host_agent.in_hermes.mcp_watch import watch_mcp_servers
from hermes_stacks.host_agent.in_hermes.patch_record import PATCH_RECORD, record
from hermes_stacks.host_agent.in_hermes.patches import (  # noqa: F401  # importing them declares the patches
    browser,
    chat,
    commands,
    dashboard,
    denials,
    files,
    jobs,
    model_calls,
    own_jobs,
    proxy,
    sidecars,
    ssh,
    tools,
    workspace,
)
from hermes_stacks.host_agent.in_hermes.patches.children import put_hermes_on_path
from hermes_stacks.host_agent.in_hermes.patches.processes import show_as_alive
from hermes_stacks.host_agent.in_hermes.patching import Patch, Patcher, PatchError, Policy, patches_for
from hermes_stacks.host_agent.in_hermes.self_description import describe_when_asked


def required_patches(policy: Policy) -> list[Patch]:
    return [each for each in patches_for(policy | {"script": True}) if each.required]


def patch_hermes(source: str = "", task: str = "default", is_gateway: bool = False) -> Policy:
    """Applies the stack's patches, and returns their policy. Call it before any of Hermes is imported.

    `source` is Hermes's checkout, if it is not among the packages. `enter` says where the policy is. A Hermes
    that is audited has none.
    """
    if not (path := os.environ.get("HERMES_STACKS_MENDS")):
        return {}
    script = str(Path(path).with_name("mended-hermes"))
    policy: Policy = json.loads(Path(path).read_bytes())["mends"] | {"task": task, "script": script}
    sys.path[:0] = [source] if source and source not in sys.path else []
    if policy.get("isolated"):
        HiddenFolders(policy).hide()

    def record_patches(patcher: Patcher) -> None:
        if is_gateway:
            record(policy["home"], "patches", patcher.states())

    Patcher(policy, record_patches).install()
    if is_gateway:
        home, version = policy["home"], policy["version"]
        describe_when_asked(
            version, policy["platforms"], f"{home}/{PATCH_RECORD}", partial(record, home, "agent")
        )
        if policy.get("mcp_servers"):
            watch_mcp_servers(version, partial(record, home, "lacking_servers"))
    if policy.get("alive"):
        show_as_alive(policy)
    return policy


def patch_hermes_or_exit(source: str, is_gateway: bool = False) -> Policy:
    """Patches Hermes or exits, then bounds its logs and, if it is isolated, puts `hermes` on the PATH.

    This is for an agent at work. A proof, which changes nothing, calls `patch_hermes`.
    """
    try:
        policy = patch_hermes(source, is_gateway=is_gateway)
    except PatchError as error:
        error.stop_hermes()
    if policy:
        keep_logs_bounded(policy["home"])
    if policy.get("isolated"):  # on `local`, the PATH is also that of the agent's commands
        put_hermes_on_path(policy)
    return policy
