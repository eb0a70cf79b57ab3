"""Works out from modes and ACLs which other users can open a file, since only root could try as them."""

from __future__ import annotations

import contextlib
import os
import pwd
import struct
from pathlib import Path

READ, WRITE, _ENTER = 4, 2, 1
_USER, _OWNING_GROUP, _GROUP = 2, 4, 8  # an ACL's tags


def _acl(path: Path) -> list[tuple[int, int, int]]:
    with contextlib.suppress(OSError, AttributeError):  # it has none, or this is no Linux
        return list(struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:]))
    return []


def _allows(path: Path, uid: int, groups: list[int], wanted: int) -> bool:
    status = path.stat()
    if status.st_uid == uid:
        return bool(status.st_mode >> 6 & wanted)
    mask = status.st_mode >> 3 & 7
    entries = _acl(path) or [(_OWNING_GROUP, mask, 0)]
    matching = [bits for tag, bits, who in entries if tag == _USER and who == uid] or [
        bits
        for tag, bits, who in entries
        if (tag == _GROUP and who in groups) or (tag == _OWNING_GROUP and status.st_gid in groups)
    ]
    return any(bits & mask & wanted for bits in matching) if matching else bool(status.st_mode & wanted)


def others_who_can(wanted: int, path: Path) -> list[str]:
    real, found = path.resolve(), []
    for user in (user for user in pwd.getpwall() if user.pw_uid not in (0, os.getuid())):
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        steps = [(real, wanted), *((folder, _ENTER) for folder in real.parents)]
        if all(_allows(step, user.pw_uid, groups, bits) for step, bits in steps):
            found.append(user.pw_name)
    return found
