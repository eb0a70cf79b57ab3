"""Prints, as JSON, what stands between a program and user namespaces. Changes nothing. Python 3.9.

Arguments: the program, the folder of sysctls, and the names of the switches to read.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

PROFILES = Path("/etc/apparmor.d")
SPARE_PROFILES = Path("/usr/share/apparmor/extra-profiles")
# AppArmor does not load these.
_LEFTOVER = re.compile(r"\..*|.*(~|\.dpkg-\w+|\.rpm(new|save)|\.orig|\.rej)")
_HEADER = re.compile(
    r'^(?:profile\s+(?:[^\s/"]\S*\s+|"[^/"][^"]*"\s+)?)?("[/@][^"]*"|[/@]\S*)\s.*\{\s*$', re.M
)


def _alternatives(pattern: str) -> list[str]:
    if not (group := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [each for choice in group[1].split(",") for each in _alternatives(before + choice + after)]


def attaches(profile: str, program: str) -> bool:
    """A pattern for every program of a folder does not count: AppArmor prefers a closer one."""
    for attachment in _HEADER.findall(profile):
        pattern = attachment.strip('"')
        for name, values in re.findall(r"^(@\{\w+\})\s*=\s*(.+)$", profile, re.M):
            pattern = pattern.replace(name, "{" + ",".join(values.split()) + "}")
        for each in _alternatives(re.sub(r"@\{\w+\}", "*", pattern)):
            if not os.path.basename(each).startswith("*") and fnmatchcase(program, each):
                return True
    return False


def profiles_for(program: str, folder: Path) -> list[dict[str, Any]]:
    found = []
    for path in sorted(folder.glob("*")):
        if path.is_file() and os.access(path, os.R_OK) and not _LEFTOVER.fullmatch(path.name):
            text = re.sub(r"(?m)#(?!include).*$", "", path.read_text(errors="replace"))
            if attaches(text, program):
                permits = bool(re.search(r"^\s*(allow\s+)?userns\b", text, re.M))
                disabled = os.path.lexists(folder / "disable" / path.name)
                found.append({"file": str(path), "permits": permits, "disabled": disabled})
    return found


def _is_roots(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == 0 and not status.st_mode & (0o002 if status.st_gid == 0 else 0o022)


def obstacle(program: str, attached: list[dict[str, Any]]) -> str:
    """Why no profile can be loaded for it."""
    files = " and ".join(each["file"] for each in attached)
    if len(attached) > 1:
        return f"{files} both attach to {program}, so AppArmor may apply neither. Keep one"
    if attached and attached[0]["disabled"]:
        return f"its profile {files} is disabled. Remove the link to it in {PROFILES}/disable"
    if attached and not attached[0]["permits"]:
        return f"its profile {files} has no `userns,` rule. Add one, or install this release's own package"
    if attached:
        return ""
    if not re.fullmatch(r"/[\w./+-]+", program, re.ASCII) or not os.path.exists(program):
        return f"no profile can name {program}. Install it under a plain path"
    if not all(map(_is_roots, (Path(program), *Path(program).parents))):
        return (
            f"{program} is not root's alone, so a profile would permit whatever replaces it. Give it to root"
        )
    return ""


def main(name: str, kernel: str, *switches: str) -> None:
    program = os.path.realpath(shutil.which(name) or name)
    paths = {switch: Path(kernel, *switch.split(".")) for switch in switches}
    attached = profiles_for(program, PROFILES)
    spare = [each["file"] for each in profiles_for(program, SPARE_PROFILES) if each["permits"]]
    survey = {
        "program": program,
        "login": pwd.getpwuid(os.getuid()).pw_name,
        "switches": {key: int(path.read_text()) for key, path in paths.items() if os.access(path, os.R_OK)},
        "attached": attached[0]["file"] if attached else "",
        "spare": spare[0] if spare else "",
        "obstacle": obstacle(program, attached),
    }
    print(json.dumps(survey))


if __name__ == "__main__":
    main(*sys.argv[1:])
