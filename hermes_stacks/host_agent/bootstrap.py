"""Starts a program of the host agent from its archive.

A program is a module with a `main`, named relative to `hermes_stacks`. A script in the policy folder finds
the archive beside itself. Any other caller uses the loader, which is sent the archive if the host lacks it.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import IO

ARCHIVES = "agent-*.pyz"  # in the policy folder
# An installed archive is the one that was sent, this mark, a digest of the rest, and a zip with bytecode too.
COMPILED = b"\n#compiled "
SERVER = "host_agent.server"
_LOADED, _WANTED = b"archive loaded\n", b"archive wanted\n"
# It runs from a copy in memory. So nothing is left behind, and nothing can change what it has checked.
_LOADER = f"""
import hashlib, importlib, os, sys
digest, size, place, program = sys.argv[1:5]
place = os.path.expandvars(place)
is_trusted = os.path.isfile(place) and os.access(place, os.R_OK) and os.stat(place).st_uid in (0, os.getuid())
data = open(place, "rb").read() if is_trusted else b""
sources, _, rest = data.partition({COMPILED!r})
digests = [hashlib.sha256(part).hexdigest().encode() for part in (sources, rest[64:])]
if digests == [digest.encode(), rest[:64]]:
    os.write(1, {_LOADED!r})
else:
    data = b""
    os.write(1, {_WANTED!r})
    while len(data) < int(size):
        data += os.read(0, int(size) - len(data)) or sys.exit(1)
if hasattr(os, "memfd_create"):  # a Mac lacks it, and so do some portable builds of Python
    copy = open(os.memfd_create("agent"), "wb")
else:
    copy = importlib.import_module("tempfile").TemporaryFile()
copy.write(data)
copy.flush()
sys.path.insert(0, f"/dev/fd/{{copy.fileno()}}")
main = importlib.import_module("hermes_stacks." + program).main
del sys.path[0], sys.argv[1:5]
main()
"""
_SCRIPT = """#!{python} -IS
import os, sys
sys.path.insert(0, os.path.normpath(os.path.join(os.path.abspath(__file__), "..", {archive!r})))
from hermes_stacks.{program} import main
del sys.path[0]
main()
"""


def without_bytecode(content: bytes) -> bytes:
    """Returns the archive as it was sent, from its installed form."""
    return content.partition(COMPILED)[0]


def archive_name(archive: bytes) -> str:
    return ARCHIVES.replace("*", hashlib.sha256(archive).hexdigest()[:16])


def script(python: str, archive: str, program: str) -> str:
    """Returns the text of a script that runs the program. `archive` is a path from the script's folder."""
    return _SCRIPT.format(python=python, archive=archive, program=program)


def loader_arguments(archive: bytes, policy: str, program: str) -> list[str]:
    """Returns Python's arguments for running the program. Call `hand_over` on the new process."""
    place = f"{policy}/{archive_name(archive)}" if policy else ""
    return ["-c", _LOADER, hashlib.sha256(archive).hexdigest(), str(len(archive)), place, program]


def hand_over(archive: bytes, stdin: IO[bytes], stdout: IO[bytes]) -> None:
    """Sends a loader the archive if it asks for it. One that ends instead has said why on stderr."""
    answer = next((line for line in stdout if line.endswith((_LOADED, _WANTED))), b"")
    if answer.endswith(_WANTED):
        with suppress(BrokenPipeError):
            stdin.write(archive)
            stdin.flush()
