"""Which of the mounts that Hermes adds by itself a sandbox may have, and which it needs besides."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from .adapters import PRIVATE

PROJECT_SKILLS = "/root/.hermes/project_skills/"
CREDENTIAL_FILES = "stack-credentials"  # in the home
_UPLOADS = ("documents", "images", "audio", "videos")


def upload_folders(home: Path) -> list[Path]:
    """Made now, since a sandbox cannot be given a folder that comes later."""
    folders = [home / "cache" / name for name in _UPLOADS]
    for folder in folders:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return [folder for folder in folders if folder.resolve() == home.resolve() / "cache" / folder.name]


def further_mounts(home: Path, mounts: dict[str, Path]) -> dict[str, Path]:
    """By target, as `mounts` are. Hermes names skills and uploads to the model by their paths on the host."""
    wanted = {f"/root/.hermes/cache/{folder.name}": folder for folder in upload_folders(home)} | mounts
    for target, source in list(wanted.items()):
        if re.match(r"/root/\.hermes/(skills$|cache/)", target) and source.is_relative_to(home):
            wanted[str(source)] = source
    return {target: source for target, source in wanted.items() if target not in mounts}


def is_hermes_own(home: Path, source: Path, target: str, writable: bool) -> bool:
    """A sandbox's folders, skills, caches, and files that skills declare. `source` has no links in it."""
    if writable or source.is_relative_to(home / "sandboxes"):
        return source.is_relative_to(home / "sandboxes")
    if source.is_relative_to(home):
        return source != home and not f"{source.relative_to(home)}/".startswith(PRIVATE)
    if target.startswith(PROJECT_SKILLS):
        is_skills = source.parts[-2:] in ((".hermes", "skills"), (".agents", "skills"))
    else:
        is_skills = bool(re.match(r"/root/\.hermes/(external_)?skills(/|$)", target))
    return is_skills and not home.is_relative_to(source) and not source.is_relative_to("/run")


def why_left_out(home: Path, source: Path, target: str, writable_folders: Iterable[str]) -> str:
    """Hermes follows a project's links to find its skills, so whoever can write there picks the folder."""
    if not target.startswith(PROJECT_SKILLS):
        return ""
    changeable = any(source.is_relative_to(Path(folder).resolve()) for folder in writable_folders)
    if not changeable and is_hermes_own(home, source, target, writable=False):
        return ""
    return (
        f"the project skills in {source} were not mounted, since commands can change that folder or it has "
        "links. To allow them, copy them to a folder that is listed in `settings.skills.external_dirs`."
    )
