"""The Hermes home's two files, and the policy files that go with them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from . import claims, files, running
from .machine import Refused

# Hermes copies keys from .env into the last two.
_SECRET_FILES = (".env", ".op.env", "auth.json")


def _require_ours(home: str, owner: str, account: str | None) -> None:
    if account:
        files.require_safe_parents(home, account)
    if Path(home).is_symlink() and account:
        raise Refused(f"{home} has become a link, so it was left alone.")
    if (files.read_text(Path(home) / claims.HOME_MARKER) or "").strip() != owner:
        raise Refused(f"{home} is not marked as this stack's, so it was left alone.")


def read(paths: list[str]) -> dict[str, dict[str, str]]:
    """Leaves out what is not a regular file."""
    texts = {path: files.read_text(Path(path)) for path in paths}
    return {
        path: {"text": text, "ownership": files.ownership(Path(path).lstat())}
        for path, text in texts.items()
        if text is not None
    }


def write(home: str, owner: str, account: str | None, wanted: dict[str, Any], obsolete: list[str]) -> None:
    _require_ours(home, owner, account)
    files.write_together({Path(path): (text, mode) for path, (text, mode) in wanted.items()}, account)
    for path in obsolete:
        Path(path).unlink(missing_ok=True)


def remove(policy: str, owner: str) -> None:
    """config.yaml stays: without it, Hermes would run commands on the host."""
    record = claims.record_of(policy, owner)
    if not record or "home" not in record["paths"]:
        return
    home = Path(record["paths"]["home"])
    running.withdraw(policy, record["account"])
    if home.exists():
        _require_ours(str(home), owner, record["account"])
        for name in _SECRET_FILES:
            files.remove_file(home / name)
            files.remove_staged(home / name)
    running.withdraw(policy, record["account"], reset="required")  # after the secrets, since it can fail
    for path in Path(policy).iterdir():
        if path.is_file() and path.name not in (claims.RECORD, "roles.json") and path.suffix in ("", ".json"):
            path.unlink()
