"""Maps owners to a container's ids and back, so they mean the same on a host with other subordinate ids."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path

from hermes_stacks.host_agent.backup.archive import ACCOUNT
from hermes_stacks.host_agent.backup.backup_names import IdKind


class Ids:
    """An account's user ids, or its group ids."""

    def __init__(self, own: int, ranges: list[range] | None) -> None:
        """Takes the account's own id and subordinate ranges. With None, containers have the host's ids."""
        self.own, self._as_they_are = own, ranges is None
        self._ranges = sorted(ranges or [], key=lambda span: span.start)

    def saved(self, number: int) -> tuple[int, str]:
        """Returns the number and the name that a backup stores for an id of the host."""
        if number == self.own:
            return 0, ACCOUNT
        first = 1
        for span in self._ranges:
            if number in span:
                return first + span.index(number), ""
            first += len(span)
        return number, ""

    def restored(self, number: int, name: str) -> int | None:
        """Returns the host's id for an owner in a backup, or None if the account has no id for it."""
        if name == ACCOUNT or (number == 0 and not self._as_they_are):
            return self.own
        if self._as_they_are:
            return number
        index = number - 1
        for span in self._ranges:
            if 0 <= index < len(span):
                return span[index]
            index -= len(span)
        return None


def ids_of(account: str | None, kind: IdKind) -> tuple[Ids, Ids]:
    user = pwd.getpwnam(account) if account else pwd.getpwuid(os.getuid())

    def ranges(path: Path) -> list[range] | None:
        if kind != "subordinate":
            return None if kind == "host" else []
        text = path.read_text("utf-8", "replace") if path.exists() else ""
        lines = re.findall(r"(?m)^([^:#\s]+):(\d+):(\d+)\s*$", text)
        names = (user.pw_name, str(user.pw_uid))
        return [range(int(first), int(first) + int(count)) for name, first, count in lines if name in names]

    return Ids(user.pw_uid, ranges(Path("/etc/subuid"))), Ids(user.pw_gid, ranges(Path("/etc/subgid")))
