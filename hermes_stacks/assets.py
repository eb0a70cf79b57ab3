"""Finds the files that travel with the package, and builds the host agent's archive."""

import hashlib
import io
import re
import zipfile
from functools import cache
from pathlib import Path

_DATA = Path(__file__).parent / "data"
ROLES = (_DATA / "roles").resolve()
TEMPLATES = (_DATA / "templates").resolve()
EXAMPLES = (_DATA / "examples").resolve()
PRESETS = (_DATA / "presets").resolve()
_PACKAGE = Path(__file__).parent
_MAIN = """import importlib, sys
importlib.import_module("hermes_stacks." + sys.argv.pop(1)).main()
"""


@cache
def host_modules() -> dict[str, Path]:
    """Finds the modules that run on a host, by their names relative to this package."""
    patterns = ("host_agent/**/*.py", "backends/*/host/*.py", "services/*/host/*.py", "migrations/host/*.py")
    paths = sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))
    return {".".join(path.relative_to(_PACKAGE).with_suffix("").parts): path for path in paths}


@cache
def host_agent() -> bytes:
    """Builds the host agent's zipapp. It is not compressed, so that every machine builds the same bytes."""
    members = {path.relative_to(_PACKAGE.parent): path.read_bytes() for path in host_modules().values()}
    packages = {folder / "__init__.py": b"" for path in members for folder in path.parents[:-1]}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, content in sorted((packages | members | {Path("__main__.py"): _MAIN.encode()}).items()):
            archive.writestr(zipfile.ZipInfo(str(path)), content)
    return packed.getvalue()


def files_of(path: Path) -> list[Path]:
    """Lists the files in a folder and below it, without `__pycache__`. For a file, lists just that."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def content_digest(path: Path) -> str:
    """Returns a short digest of a file, or of a folder's file names, executable bits and contents."""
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
    """Returns a digest of a role and the roles that it includes.

    An upgrade then reruns only the roles that it touches.
    """
    used, waiting = set(), {role}
    while waiting:
        used.add(name := waiting.pop())
        tasks = "".join(path.read_text() for path in (ROLES / name / "tasks").iterdir())
        waiting |= set(re.findall(r"name: (hermes_\w+)$", tasks, re.MULTILINE)) - used
    return hashlib.sha256(
        "".join(content_digest(ROLES / name) for name in sorted(used)).encode()
    ).hexdigest()[:16]
