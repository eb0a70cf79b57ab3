"""Gives an account subordinate ids where it has none. Runs as root, with Python 3.9 or later.

subordinate_ids.py ACCOUNT HELD apply | rehearse
"""

from __future__ import annotations

import json
import os
import pwd
import re
import subprocess
import sys
from pathlib import Path

KINDS = ("subuid", "subgid")
COUNT = 65536


def text_of(path: str) -> str:
    return Path(path).read_text("utf-8", "replace") if os.path.exists(path) else ""


def lines_of(kind: str) -> list[tuple[str, str]]:
    """Each owner, with its FIRST:COUNT."""
    return re.findall(r"(?m)^([^:#\s]+):(\d+:\d+)\s*$", text_of(f"/etc/{kind}"))


def ids(span: str) -> range:
    first, count = map(int, span.split(":"))
    return range(first, first + count)


def owner_of(kind: str, span: str) -> str | None:
    wanted = ids(span)
    for owner, other in lines_of(kind):
        if ids(other).start < wanted.stop and wanted.start < ids(other).stop:
            return owner
    return None


def free_span(kind: str, preferred: list[str]) -> str:
    """The first gap, as useradd would choose."""
    setting = re.search(rf"(?m)^SUB_{kind[3:].upper()}_MIN\s+(\d+)", text_of("/etc/login.defs"))
    lowest = int(setting[1]) if setting else 100000
    starts = sorted({lowest, *(max(lowest, ids(span).stop) for _, span in lines_of(kind))})
    return next(span for span in preferred + [f"{at}:{COUNT}" for at in starts] if not owner_of(kind, span))


def add(account: str, kind: str, span: str) -> None:
    os.umask(0o022)
    Path("/etc", kind).touch()
    if subprocess.call(["usermod", f"--add-{kind}s", f"{ids(span)[0]}-{ids(span)[-1]}", account]):
        sys.exit(f"Add the line {account}:{span} to /etc/{kind}, and run `up` again.")


def main(account: str, held: dict[str, list[str]], action: str) -> None:
    names = (account, str(pwd.getpwnam(account).pw_uid))
    ranges = {kind: [span for owner, span in lines_of(kind) if owner in names] for kind in KINDS}
    lost = [kind for kind in KINDS if not ranges[kind]]
    for kind in lost:
        # The two files usually agree, so the other one may still know the range.
        ranges[kind] = held.get(kind) or [free_span(kind, ranges["subuid"] + ranges["subgid"])]
        for span in ranges[kind]:
            if owner := owner_of(kind, span):
                sys.exit(
                    f"{account} has lost the ids {span} in /etc/{kind}, and {owner} now has some of them. "
                    f"Its containers' files belong to those ids. "
                    f"Give {owner} another range, and run `up` again."
                )
    for kind in lost if action == "apply" else ():
        for span in ranges[kind]:
            add(account, kind, span)
    print(json.dumps({"ranges": ranges, "lost": lost, "new": any(not held.get(kind) for kind in lost)}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3])
