"""Where the files that travel with the package are."""

import hashlib
from pathlib import Path

_DATA = Path(__file__).parent / "data"
ROLES = (_DATA / "roles").resolve()
TEMPLATES = (_DATA / "templates").resolve()
EXAMPLES = (_DATA / "examples").resolve()
PRESETS = (_DATA / "presets").resolve()


def content_digest(path: Path) -> str:
    """A short digest of a file, or of a folder's file names, executable bits and contents."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(f"{file.relative_to(path)}\0{file.stat().st_mode & 0o100}\0".encode())
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
