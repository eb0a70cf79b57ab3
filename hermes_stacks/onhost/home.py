"""The Hermes home's two files, and the policy files that go with them."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import claims, files, generations, locks, running
from .machine import Refused

TRIAL = "trial"
OUR_KEYS = "keys.json"
# Hermes copies keys from .env into the last two.
_SECRET_FILES = (".env", ".op.env", "auth.json")


def require_ours(home: str, owner: str, account: str | None) -> None:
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


def policy_files(policy: str) -> list[str]:
    """Those that an update writes. The roles' own have other endings."""
    others = (claims.RECORD, "roles.json", running.STAMP)
    found = [path for path in Path(policy).glob("[!.]*") if path.is_file() and path.suffix in ("", ".json")]
    return sorted(str(path) for path in found if path.name not in others)


def remove(policy: str, owner: str) -> None:
    """config.yaml stays: without it, Hermes would run commands on the host. So does the list of our keys."""
    record = claims.record_of(policy, owner)
    if not record or "home" not in record["paths"]:
        return
    home = Path(record["paths"]["home"])
    with locks.locked(Path(policy, ".update.lock")):  # a killed update may still be going back
        if Path(policy, TRIAL).exists():
            shutil.rmtree(Path(policy, TRIAL))
    running.withdraw(policy, record["account"])
    generations.remove_all(policy)
    if home.exists():
        require_ours(str(home), owner, record["account"])
        for name in _SECRET_FILES:
            files.remove_file(home / name)
            files.remove_staged(home / name)
    running.withdraw(policy, record["account"], reset="required")  # after the secrets, since it can fail
    for path in map(Path, policy_files(policy)):
        if path.name != OUR_KEYS:
            path.unlink()
