"""Keeps the host agent's archive in a stack's policy folder, where the scripts load it from."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import marshal
from pathlib import Path

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.bootstrap import ARCHIVES, COMPILED, archive_name, without_bytecode
from hermes_stacks.host_agent.system import files, users

_UNCHECKED_HASH = (1).to_bytes(4, "little")  # the flags of a .pyc file, as in PEP 552


def _with_bytecode(archive: bytes) -> bytes:
    """Makes the installed form. Python caches nothing of a zip, and guards start for every command."""
    import zipfile  # slow to load, and seldom needed

    with (
        zipfile.ZipFile(io.BytesIO(archive)) as sources,
        zipfile.ZipFile(packed := io.BytesIO(), "w") as both,
    ):
        for member in sources.infolist():
            source = sources.read(member)
            code = marshal.dumps(compile(source, member.filename, "exec", dont_inherit=True))
            # For any other Python, such as Hermes's.
            both.writestr(zipfile.ZipInfo(member.filename), source, zipfile.ZIP_DEFLATED)
            header = importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + importlib.util.source_hash(source)
            both.writestr(zipfile.ZipInfo(f"{member.filename}c"), header + code)
    return archive + COMPILED + _digest(packed.getvalue()).encode() + packed.getvalue()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _intact_digest(content: bytes) -> str:
    """Returns the digest of an installed archive's sources, or "" if its bytecode has been changed."""
    sources, _, rest = content.partition(COMPILED)
    return _digest(sources) if _digest(rest[64:]).encode() == rest[:64] else ""


def install(policy: str, account: str | None) -> str:
    """Writes the running archive unless it is there and intact. Returns its name."""
    archive, mode = without_bytecode(running_archive().read_bytes()), 0o640 if account else 0o600
    path, group = Path(policy, archive_name(archive)), account if account and users.exists(account) else None
    found, ownership = files.read_bytes(path) or b"", f"root:{group} {mode:04o}" if group else f" {mode:04o}"
    is_intact = _intact_digest(found) == _digest(archive)
    if not (is_intact and files.ownership(path.lstat()).endswith(ownership)):
        files.write_together({path: (found if is_intact else _with_bytecode(archive), mode)}, group)
    return path.name


def installed(policy: str) -> dict[str, dict[str, str]]:
    """Describes each archive as `home.read` does a file, with the digest of its sources as the text."""
    contents = {path: files.read_bytes(path) for path in Path(policy).glob(ARCHIVES)}
    return {
        str(path): {"text": _intact_digest(content), "ownership": files.ownership(path.lstat())}
        for path, content in contents.items()
        if content is not None
    }


def remove_unused(policy: str) -> None:
    """Deletes each archive that the launcher's script does not name."""
    launcher = files.read_text(Path(policy, "enter")) or ""
    for path in Path(policy).glob(ARCHIVES):
        if path.name not in launcher:
            files.remove_file(path)
