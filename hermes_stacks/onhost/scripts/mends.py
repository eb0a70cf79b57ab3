"""Applies the stack's patches in Hermes's process. docs/hermes.md lists them."""

from __future__ import annotations

import json
import os
from pathlib import Path

from . import (  # noqa: F401
    patches_chat,
    patches_files,
    patches_jobs,
    patches_model_calls,
    patches_own_jobs,
    patches_proxy,
    patches_sidecars,
    patches_ssh,
    patches_tools,
)
from .log_bound import keep_logs_bounded
from .patches_processes import show_as_alive
from .patching import Patcher


def patch_hermes(task: str = "default") -> None:
    """Call it before any of Hermes is imported. `enter` says where the policy is."""
    if path := os.environ.get("HERMES_STACKS_MENDS"):
        policy = json.loads(Path(path).read_bytes())["mends"] | {"task": task}
        Patcher(policy).install()
        if policy.get("alive"):
            show_as_alive(policy)
        if task == "default":  # a proof changes nothing
            keep_logs_bounded(policy["home"])
