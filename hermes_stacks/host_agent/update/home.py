"""The Hermes home's two files, and the policy files that go with them."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from functools import partial
from pathlib import Path

from hermes_stacks.host_agent.backup.backup_names import RESTORE_JOURNAL
from hermes_stacks.host_agent.backup.home_contents import found_in
from hermes_stacks.host_agent.in_hermes.adapters import CREDENTIALS, MAY_HOLD_CREDENTIALS
from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.observe import access
from hermes_stacks.host_agent.protocol import PAUSED, SECRET_FILES, Refused
from hermes_stacks.host_agent.system import files, locks, users
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.update import (
    claims,
    generations,
    own_archive,
    running,
    seals,
    services,
)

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
    """Returns the text and the ownership of each path, leaving out what is not a regular file."""
    texts = {path: files.read_text(Path(path)) for path in paths}
    return {
        path: {"text": text, "ownership": files.ownership(Path(path).lstat())}
        for path, text in texts.items()
        if text is not None
    }


def policy_files(policy: str) -> list[str]:
    """Lists the policy files that an update writes. The roles' own files have other endings."""
    others = (claims.RECORD, "roles.json", running.STAMP)
    found = [path for path in Path(policy).glob("[!.]*") if path.is_file() and path.suffix in ("", ".json")]
    return sorted(str(path) for path in found if path.name not in others)


def is_being_restored(policy: str) -> bool:
    return Path(policy, RESTORE_JOURNAL).exists()


def take_back_restore(policy: str, **how: bool) -> None:
    if is_being_restored(policy):
        from hermes_stacks.host_agent.backup import restoring  # slow to load, and seldom needed

        restoring.take_back(policy, **how)


def _delete_credentials(home: Path, mask: Mask) -> tuple[list[str], list[str]]:
    """Deletes the home's credentials, and masks them in its logs.

    Returns what went wrong, and the paths that stay though they may hold a credential.
    """
    failures = []
    for path in found_in(home, ("logs/*",)):
        with suppress(OSError):  # one that the account cannot write, Hermes did not
            text = os.fsdecode(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""
            if (masked := mask(text)) != text:
                path.write_bytes(os.fsencode(masked))
    for path in found_in(home, CREDENTIALS):
        try:
            remove_tree(path)
        except OSError as error:
            failures.append(str(error))
    return failures, list(map(str, found_in(home, MAY_HOLD_CREDENTIALS)))


def remove(policy: str, owner: str, for_a_move: bool = False) -> list[str]:
    """Stops the stack, and deletes its secrets, generations and policy files.

    Returns the paths that stay and may hold a credential. config.yaml stays, since without it Hermes would
    run commands on the host. So does the list of our keys.
    """
    record = claims.record_of(policy, owner)
    if not record or "home" not in record["paths"]:
        return []
    if record["active"] and not for_a_move:  # or the other host would go on, unknown to the state
        marks.refuse_if_held(policy)
    home, account = Path(record["paths"]["home"]), record["account"]
    # A killed update may still be going back. The lock also keeps the alerts quiet.
    with locks.locked(Path(policy, locks.UPDATE)):
        take_back_restore(policy, restart=False)
        remove_tree(Path(policy, generations.TRANSACTION))
        running.withdraw(policy, account)
        mask = Mask(())
        with suppress(Refused, ValueError, LookupError):  # a damaged record must not keep secrets in place
            mask = Mask(known_secrets(policy, str(home)))
        with suppress(Refused, LookupError, TypeError, AttributeError):  # their roles' removal tries again
            services.stop(service for service in services.in_force(policy) if service.files)
        generations.remove_all(policy)
    failures: list[str] = []
    doubtful: list[str] = []
    if home.exists():
        require_ours(str(home), owner, account)
        if account:
            seals.lift(str(home))
        for name in (".env", ".op.env", "auth.json"):
            files.remove_file(home / name)
            files.remove_staged(home / name)
        if not account:
            failures, doubtful = _delete_credentials(home, mask)
        elif users.exists(account):  # which can plant links in its folders, so root keeps out
            uid = pwd.getpwnam(account).pw_uid
            failures, doubtful = users.as_user(uid, partial(_delete_credentials, home, mask))
    pause = [] if marks.hold_of(policy) else [Path(policy, PAUSED)]  # a move's keeps a second gateway off
    for path in (*Path(policy).glob(SECRET_FILES), *pause):
        path.unlink(missing_ok=True)
    running.withdraw(policy, account, reset="required")  # after the secrets, since it can fail
    if failures:
        raise Refused(f"a credential could not be deleted. Delete it, and run `destroy` again: {failures[0]}")
    for path in map(Path, policy_files(policy)):
        if path.name != OUR_KEYS:
            path.unlink()
    own_archive.remove_unused(policy)
    return doubtful
