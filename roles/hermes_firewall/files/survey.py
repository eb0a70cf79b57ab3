"""Prints what an account's rules depend on. Arguments: the account, the proxy's, and a proxy's files."""

import grp
import json
import os
import pwd
import subprocess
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


def can_own_tables() -> bool:
    """That takes nft 0.9.9 and Linux 5.13. This table goes with the nft that makes it."""
    trial = ["nft", f"add table inet hermes-stacks-trial{os.getpid()} {{ flags owner; }}"]
    with suppress(FileNotFoundError):  # in check mode
        return subprocess.run(trial, capture_output=True).returncode == 0
    return False


account, proxy, *proxy_traces = sys.argv[1:]
ids = {"own": ranges(account), "proxy": uids(proxy), "administrators": administrators()}
print(json.dumps(ids | {"can_own": can_own_tables(), "had_proxy": any(map(os.path.exists, proxy_traces))}))
