"""Where the files that travel with the package are."""

import base64
import hashlib
import re
import zlib
from functools import cache
from pathlib import Path

_DATA = Path(__file__).parent / "data"
ROLES = (_DATA / "roles").resolve()
TEMPLATES = (_DATA / "templates").resolve()
EXAMPLES = (_DATA / "examples").resolve()
PRESETS = (_DATA / "presets").resolve()
ON_HOST = Path(__file__).parent / "onhost"
_FUTURE = "from __future__ import annotations\n"  # allowed only at the top of a file
# `from .module import names`, or `from . import modules` for what they declare.
_NEIGHBOURS = re.compile(r"^from \.(\w*) import (\([^)]*\)|[\w, ]+).*\n", re.MULTILINE)


def script(name: str) -> str:
    """One of onhost/scripts as a single file: what it imports from its neighbours is written into it."""
    written: set[str] = set()

    def once(module: str) -> str:
        if module in written:
            return ""
        written.add(module)
        source = (ON_HOST / "scripts" / f"{module}.py").read_text()
        return _NEIGHBOURS.sub(sources, source)

    def sources(line: re.Match[str]) -> str:
        return "".join(map(once, re.findall(r"\w+", re.sub("#.*", "", line[1] or line[2]))))

    whole = once(name)
    return _FUTURE + whole.replace(_FUTURE, "") if len(written) > 1 and _FUTURE in whole else whole


def script_argument(name: str) -> str:
    """Packs a script for `python -c`. Linux allows a command over SSH 128 KiB, which some would fill."""
    packed = base64.b64encode(zlib.compress(script(name).encode())).decode()
    return f'import base64, zlib; exec(zlib.decompress(base64.b64decode("{packed}")))'


def files_of(path: Path) -> list[Path]:
    """The file itself, or all that are in the folder."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def content_digest(path: Path) -> str:
    """A short digest of a file, or of a folder's file names, executable bits and contents."""
    digest = hashlib.sha256()
    for file in files_of(path):
        digest.update(f"{file.relative_to(path)}\0{file.stat().st_mode & 0o100}\0".encode())
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def has_tasks(role: str, name: str) -> bool:
    return (ROLES / role / "tasks" / f"{name}.yml").exists()


@cache
def role_digest(role: str) -> str:
    """Of this role and those that it includes, so that an upgrade reruns only the roles it touches."""
    used, waiting = set(), {role}
    while waiting:
        used.add(name := waiting.pop())
        tasks = "".join(path.read_text() for path in (ROLES / name / "tasks").iterdir())
        waiting |= set(re.findall(r"name: (hermes_\w+)$", tasks, re.MULTILINE)) - used
    return hashlib.sha256(
        "".join(content_digest(ROLES / name) for name in sorted(used)).encode()
    ).hexdigest()[:16]
