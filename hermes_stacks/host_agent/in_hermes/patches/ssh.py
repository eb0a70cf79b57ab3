"""Patches for SSH targets and clouds, which have copies of Hermes's skills and uploads."""

from __future__ import annotations

import os
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch


def _on_target(policy: Policy, text: str, *folders: str) -> str:
    for folder in folders:
        text = text.replace(f"{policy['home']}/{folder}/", f"{policy['copied_to']}/{folder}/")
    return text


@patch("copied_to", "tools.credential_files:to_agent_visible_cache_path")
def _upload(policy: Policy, original: Any, path: str, *more: Any, **named: Any) -> Any:
    return original(_on_target(policy, path, "cache/documents"), *more, **named)


@patch("copied_to", "tools.environments.ssh:SSHEnvironment.execute")
def _command(policy: Policy, original: Any, sandbox: Any, command: str, *more: Any, **named: Any) -> Any:
    """Makes Hermes sync files before each command, and translate their paths in it for the target.

    The model is told where skills and pictures are on Hermes's host.
    """
    os.environ["HERMES_FORCE_FILE_SYNC"] = "1"  # or a file may come five seconds after the command
    return original(sandbox, _on_target(policy, command, "skills", "cache"), *more, **named)


@patch("isolated", "tools.environments.file_sync:FileSyncManager.sync_back", required=True)
def _no_copying_back(policy: Policy, original: Any, *given: Any, **named: Any) -> None:
    """Keeps Hermes from copying files back from the sandbox.

    That would bring what commands made of the copies into the home, past `approvals.skill_writes`.
    """
