"""Written by hermes-stacks. Keeps the accounts that have an egress proxy from this host's resolvers.

Such an account can also act as any of its subordinate ids, too many for a list. So the sockets are closed to
everyone, and opened to the other accounts of /etc/passwd. Whoever is left out asks over the network, as on
a host without these sockets. With the argument `sockets`, D-Bus is left alone.
"""

import fcntl
import os
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import quoteattr

FOLDERS = (Path("/run/systemd/resolve"), Path("/run/nscd"))
BUS_POLICY = Path("/etc/dbus-1/system.d/hermes-stacks-resolvers.conf")
PROXY_UNIT = "hermes-stacks.proxy."
# The kernel's form of acl(5): a version, and then a tag, permissions and an id for each entry.
OWNER, USER, GROUP, MASK, OTHERS, NO_ID = 0x01, 0x02, 0x04, 0x10, 0x20, 0xFFFFFFFF


def acl(*entries: tuple[int, int, int]) -> bytes:
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def admit(socket: Path, uids: list[int]) -> None:
    """Connecting takes leave to write. Reading means nothing, so it marks a socket that is for everyone."""
    if socket.lstat().st_mode & 0o004:
        users = [(USER, 6, uid) for uid in uids]
        rest = [(GROUP, 6, NO_ID), (MASK, 6, NO_ID), (OTHERS, 4, NO_ID)] if uids else []
        rules = acl((OWNER, 6, NO_ID), *users, *(rest or [(GROUP, 6, NO_ID), (OTHERS, 6, NO_ID)]))
        os.setxattr(socket, "system.posix_acl_access", rules, follow_symlinks=False)


def guard_sockets(uids: list[int]) -> None:
    """With no `uids`, they are open to all again."""
    # A new socket inherits this, and so is closed from its first moment.
    inherited = acl((OWNER, 7, NO_ID), (GROUP, 5, NO_ID), (OTHERS, 5, NO_ID)) if uids else acl()
    for folder in FOLDERS:
        with suppress(FileNotFoundError):
            os.setxattr(folder, "system.posix_acl_default", inherited)
            for path in folder.iterdir():
                with suppress(FileNotFoundError):
                    if path.is_socket() and not path.is_symlink():
                        admit(path, uids)


def bus_policy(confined: set[str], others: list[str]) -> str:
    def rule(whom: str, verdict: str) -> str:
        return f'  <policy {whom}><{verdict} send_destination="org.freedesktop.resolve1"/></policy>\n'

    rules = [rule(f"user={quoteattr(name)}", "deny") for name in sorted(confined)]
    # dbus-daemon turns away ids that have no account, as subordinate ones do. dbus-broker lets them in.
    if "broker" in os.path.realpath("/etc/systemd/system/dbus.service"):
        rules += [rule('context="default"', "deny")]
        rules += [rule(f"user={quoteattr(name)}", "allow") for name in others]
    return f"<!-- Written by hermes-stacks. -->\n<busconfig>\n{''.join(rules)}</busconfig>\n"


def guard_bus(policy: str) -> None:
    if policy:
        BUS_POLICY.parent.mkdir(parents=True, exist_ok=True)
        draft = BUS_POLICY.with_suffix(".new")
        draft.write_text(policy)
        draft.rename(BUS_POLICY)
    else:
        BUS_POLICY.unlink(missing_ok=True)
    if subprocess.call(["systemctl", "is-active", "--quiet", "dbus.service"]) == 0:
        subprocess.check_call(["systemctl", "reload", "dbus.service"])


def main() -> None:
    os.umask(0o022)
    # On this file, which no other account can open. Else an older list could overwrite a newer one.
    fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_EX)
    lines = Path("/etc/passwd").read_text("utf-8", "replace").splitlines()
    rows = [row for row in (line.split(":") for line in lines) if len(row) > 2 and row[2].isdigit()]
    units = Path("/etc/systemd/system").glob(f"{PROXY_UNIT}*.service")
    confined = {unit.stem[len(PROXY_UNIT) :] for unit in units if b"=Egress proxy" in unit.read_bytes()}
    others = {row[0]: int(row[2]) for row in rows if row[0] not in confined}
    guard_sockets(sorted(set(others.values())) if confined else [])
    if sys.argv[1:] != ["sockets"]:
        guard_bus(bus_policy(confined, list(others)) if confined else "")


main()
