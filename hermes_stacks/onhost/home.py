"""The Hermes home's two files, and the policy files that go with them."""

from __future__ import annotations

import pwd
import shutil
from functools import partial
from pathlib import Path

from . import access, claims, files, generations, locks, running, seals, users
from .machine import Refused
from .scripts.adapters import CREDENTIALS

TRIAL = "trial"
OUR_KEYS = "keys.json"


def require_ours(home: str, owner: str, account: str | None) -> None:
    if account:
        files.require_safe_parents(home, account)
    if Path(home).is_symlink() and account:
        raise Refused(f"{home} has become a link, so it was left alone.")
    if (files.read_text(Path(home) / seals.HOME_MARKER) or "").strip() != owner:
        raise Refused(f"{home} is not marked as this stack's, so it was left alone.")


def put_in_order(policy: str, home: str, owner: str, account: str | None) -> list[str]:
    """Repairs what neither a role nor a new file does. Returns what the operator should know of that."""
    require_ours(home, owner, account)
    with seals.lifted(policy, home, account):
        if account and users.exists(account):
            access.repair(policy, home, account)
        if account and Path(home, seals.HOME_MARKER).lstat().st_uid:
            files.write_together({Path(home, seals.HOME_MARKER): (owner + "\n", 0o644)})
        return seals.clear(home, account)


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


def _delete_credentials(home: Path) -> str:
    """Also those of profiles, which begin as copies. Returns what went wrong."""
    try:
        profiles = [
            path
            for path in home.glob("profiles.before-*/*")
            if path.resolve().parent.parent == home.resolve()
        ]
        found = [folder / name for folder in (home, *profiles) for name in CREDENTIALS]
        for path in (*found, *home.glob(".op.env.before-*")):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else files.remove_file(path)
    except OSError as error:
        return str(error)
    return ""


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
    account, left = record["account"], ""
    if home.exists():
        require_ours(str(home), owner, account)
        if account:
            seals.lift(str(home))
        for name in CREDENTIALS:
            files.remove_file(home / name)
            files.remove_staged(home / name)
        if not account:
            left = _delete_credentials(home)
        elif users.exists(account):  # which can plant links in its folders, so root keeps out
            left = users.as_user(pwd.getpwnam(account).pw_uid, partial(_delete_credentials, home))
    running.withdraw(policy, account, reset="required")  # after the secrets, since it can fail
    if left:
        raise Refused(f"a credential could not be deleted. Delete it, and run `destroy` again: {left}")
    for path in map(Path, policy_files(policy)):
        if path.name != OUR_KEYS:
            path.unlink()
