"""Prints the user ids that an account's rules speak of. Arguments: the account, and the proxy's."""

import grp
import json
import os
import pwd
import sys
from contextlib import suppress
from pathlib import Path


def uids(*names: str) -> list[int]:
    found = []
    for name in names:
        with suppress(KeyError):
            found.append(pwd.getpwnam(name).pw_uid)
    return found


def ranges(account: str) -> list[str]:
    """A container's other users have subordinate ids, and on the host's network they send as those."""
    (uid,), found = uids(account), []
    with suppress(FileNotFoundError):
        for owner, *span in (line.split(":") for line in Path("/etc/subuid").read_text().split()):
            if owner in (account, str(uid)):
                found.append(f"{span[0]}-{int(span[0]) + int(span[1]) - 1}")
    return [str(uid), *found]


def administrators() -> list[int]:
    found = {int(os.environ.get("SUDO_UID", 0))}
    for group in ("sudo", "wheel", "admin"):
        with suppress(KeyError):
            found.update(uids(*grp.getgrnam(group).gr_mem))
    return sorted(found)


print(
    json.dumps({"own": ranges(sys.argv[1]), "proxy": uids(sys.argv[2]), "administrators": administrators()})
)
