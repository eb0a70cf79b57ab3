"""Decides what a backup leaves out. It saves all else, so that a new kind of state is kept by default."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from pathlib import Path

from hermes_stacks.host_agent.in_hermes.adapters import CREDENTIALS, MAY_HOLD_CREDENTIALS

ASIDE, STAGED = ".before-restore-", ".restoring-"
_OF_A_RESTORE = "set aside by a restore"
# Homes within the home. They begin as copies, credentials included.
_INNER_HOMES = ("profiles/*/", "profiles.before-*/*/", "state-snapshots/*/")
# Hermes keeps what people and the agent sent each other among its caches.
_SENT = ("images", "audio", "videos", "documents", "screenshots", "citations", "generated")
_LEFT_OUT = {
    "a credential": CREDENTIALS,
    "may hold a credential": (*MAY_HOLD_CREDENTIALS, "logs", "state-snapshots"),
    "written by the stack": (
        *("config.yaml", "config.yaml.*", "gateway.json", "gateway.json.*", "active_profile"),
        *(
            ".hermes-stacks-owner",
            ".staged-*",
            ".saved-databases",
            "plugins/bubblewrap",
            "plugins/singularity",
        ),
    ),
    "a cache": (
        *("cache/*", ".cache", "*_cache.json", "*_cache.yaml", "tmp", "lazy-packages", "lsp", "models"),
        *("node", "node_modules", "runtimes", "hermes-agent", "installs", "tools"),
    ),
    "of a running process": (
        "*.lock",
        "*.pid",
        "*.sock",
        "gateway_state.json",
        "gateway_patches.json",
        "processes.json",
    ),
}
_PATTERNS = [
    ((home + pattern).split("/"), reason)
    for reason, patterns in _LEFT_OUT.items()
    for pattern in patterns
    for home in ("", *_INNER_HOMES)
]
_DEEPEST = max(len(pattern) for pattern, _ in _PATTERNS)


def why_left_out(part: str, steps: list[str]) -> str:
    """Returns why a backup leaves a path out, or "" if it is saved. The folders above are not judged."""
    if len(steps) == 1 and steps[0].startswith((ASIDE, STAGED)):
        return _OF_A_RESTORE
    if part == "sandboxes" and steps == ["singularity"]:  # Hermes deletes its overlays as it exits
        return "a cache"
    if part != "memory" or len(steps) > _DEEPEST or (steps[-2:-1] == ["cache"] and steps[-1] in _SENT):
        return ""
    matching = (
        why for each, why in _PATTERNS if len(each) == len(steps) and all(map(fnmatchcase, steps, each))
    )
    return next(matching, "")


def is_saved_in_part(part: str, steps: list[str]) -> bool:
    """Tells whether a backup may leave out some of this folder's contents.

    A restore fills such a folder, since replacing it would take away what the backup never had.
    """
    return part == "memory" and any(
        len(pattern) > len(steps) and all(map(fnmatchcase, steps, pattern)) for pattern, _ in _PATTERNS
    )


def roots_folders(home: int, account: str | None) -> list[str]:
    """Lists the folders of a dedicated account's home that root owns. They are wholly the stack's."""
    names = {"plugins", "profiles"}.intersection(os.listdir(home)) if account else ()
    return [name for name in names if os.lstat(name, dir_fd=home).st_uid == 0]


def found_in(home: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Lists the paths that match the patterns in the home and the homes within it, never behind a link."""
    matches = (path for inner in ("", *_INNER_HOMES) for each in patterns for path in home.glob(inner + each))
    return sorted(
        {path for path in matches if path.parent.resolve() == home.resolve() / path.parent.relative_to(home)}
    )
