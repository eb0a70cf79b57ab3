"""Which parts of the Hermes home a sandbox may have.

Hermes could swap a folder for a link while a guard looks at it, and so have any folder of the host mounted.
So a sandbox gets only folders that the wall pins in place, or hides from Hermes.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.adapters import PRIVATE
from hermes_stacks.host_agent.sandbox.guard_log import Refused, tell_operator

CREDENTIAL_FILES = "stack-credentials"  # in the home
_UPLOADS = ("cache/documents", "cache/images", "cache/audio", "cache/videos")
_CACHES = ("cache/screenshots", "cache/web", "cache/delegation", "cache/spillover", "cache/generated")
_CACHES_OF_OLD_HOMES = ("document_cache", "image_cache", "audio_cache")
_SHARED = ("skills", *_UPLOADS, *_CACHES, *_CACHES_OF_OLD_HOMES)
FOR_SIDECARS = ("scripts", "agent-hooks")
# Each after the one above it. Guards write to the logs, and `up` to the jobs.
PINNED = ("cache", "logs", "cron", *_SHARED, *FOR_SIDECARS)


def real_folders(home: Path, names: tuple[str, ...]) -> list[Path]:
    """Returns those of the home's named folders that are not links.

    Missing ones are made, since a sandbox cannot get a folder later.
    """
    for name in names:
        if not os.path.lexists(home / name):
            (home / name).mkdir(0o700, parents=True, exist_ok=True)
    return [home / name for name in names if (home / name).resolve() == home.resolve() / name]


def shared_folders(home: Path) -> list[Path]:
    return real_folders(home, _SHARED)


def further_mounts(home: Path, mounts: dict[str, Path]) -> dict[str, Path]:
    """Returns the mounts that a sandbox needs besides `mounts`, likewise as sources by target.

    Hermes names skills and uploads to the model by their paths on the host.
    """
    uploads = real_folders(home, _UPLOADS)
    wanted = {f"/root/.hermes/cache/{folder.name}": folder for folder in uploads} | mounts
    for target, source in list(wanted.items()):
        if re.match(r"/root/\.hermes/(skills$|cache/)", target) and source.is_relative_to(home):
            wanted[str(source)] = source
    return {target: source for target, source in wanted.items() if target not in mounts}


def is_for_sandboxes(home: Path, shared: list[str], source: Path, writable: bool) -> bool:
    """Tells whether a guard could have mounted this for Hermes."""
    readable = [*(home / name for name in _SHARED), *map(Path, shared)]
    return source.is_relative_to(home / "sandboxes") or (not writable and source in readable)


def sandbox_folder(home: Path, source: str) -> Path:
    """Makes the folder that a container keeps its /root in. No command can replace it, nor can Hermes."""
    found = re.fullmatch(r"(.*)/(sandboxes/docker/(?!\.\.?/)[^/:]+/(home|workspace))", source)
    if not (found and Path(found[1]).resolve() == home):
        raise Refused(f"the stack does not mount {source}")
    (home / found[2]).mkdir(parents=True, exist_ok=True)
    return home / found[2]


def shared_source(policy: dict[str, Any], source: str, target: str) -> Path | None:
    """Returns what to mount read-only where Hermes asked for `source`, or None to leave it out."""
    home = Path(policy["home"])
    if target == "/root/.hermes/skills":  # Hermes names a copy when a skill has a link
        source = str(home / "skills")
    real = Path(source).resolve()
    for allowed in (*shared_folders(home), *map(Path, policy["shared"])):
        if real == allowed.resolve() and allowed.exists():
            return allowed
    inside = real.relative_to(home.resolve()) if real.is_relative_to(home.resolve()) else None
    if re.match(r"/root/\.hermes/(external|project)_skills/", target):
        reason = (
            "Only the folders that `settings.skills.external_dirs` lists are, and they may have no links."
        )
    elif inside is None or f"{inside}/".startswith(PRIVATE):
        raise Refused(f"the stack does not mount {source}")
    elif real.is_dir():
        return None  # what only Hermes's desktop program fills
    else:
        reason = "To give commands a file, add it to `agent.credential_files`."
    tell_operator(home, f"{source} was not mounted. {reason}")
    return None
