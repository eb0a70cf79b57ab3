"""Keeps the host agent's archive in a stack's policy folder, where the scripts load it from."""

from __future__ import annotations

import hashlib
from pathlib import Path

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.bootstrap import ARCHIVES, archive_name
from hermes_stacks.host_agent.system import files, users


def install(policy: str, account: str | None) -> str:
    """Writes the running archive unless it is there and intact. Returns its name."""
    content, mode = running_archive().read_bytes(), 0o640 if account else 0o600
    path, group = Path(policy, archive_name(content)), account if account and users.exists(account) else None
    ownership = f"root:{group} {mode:04o}" if group else f" {mode:04o}"
    if files.read_bytes(path) != content or not files.ownership(path.lstat()).endswith(ownership):
        files.write_together({path: (content, mode)}, group)
    return path.name


def installed(policy: str) -> dict[str, dict[str, str]]:
    """Describes each archive as `home.read` does a file, with its SHA-256 as the text."""
    contents = {path: files.read_bytes(path) for path in Path(policy).glob(ARCHIVES)}
    return {
        str(path): {"text": hashlib.sha256(content).hexdigest(), "ownership": files.ownership(path.lstat())}
        for path, content in contents.items()
        if content is not None
    }


def remove_unused(policy: str) -> None:
    """Deletes each archive that the launcher's script does not name."""
    launcher = files.read_text(Path(policy, "enter")) or ""
    for path in Path(policy).glob(ARCHIVES):
        if path.name not in launcher:
            files.remove_file(path)
