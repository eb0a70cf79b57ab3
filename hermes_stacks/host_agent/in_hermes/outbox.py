"""Copies the sandbox's files for the parts of Hermes that read on the host. Runs in Hermes's process.

A file is read by a command in the sandbox. So its name, and any link on the way, mean what they mean there.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import itertools
import logging
import os
import shlex
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.sandbox_files import name_in_sandbox

_LARGEST = 50 * 2**20  # as much as Telegram takes from a bot
_KEPT_SECONDS = 3600
_MARK = "=hermes-stacks="
_READ = """(
real=$(readlink -f -- {path}) && [ -f "$real" ] && [ -r "$real" ] && for top in {folders}; do
    top=$(readlink -f -- "$top") && top=${{top%/}}/ || continue
    case $real/ in "$top"*)
        echo {mark}; head -c {size} < "$real" | base64; echo {mark}; break
    esac
done
)"""


class Outbox:
    def __init__(self, policy: dict[str, Any], run: Callable[[str], str]) -> None:
        self.policy, self.run = policy, run
        self.folder = Path(policy["home"], "cache/outbox")

    def has(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self.folder.resolve()) and os.path.isfile(path)

    def _prune(self) -> None:
        """Deletes the copies that are old, or beyond a total size.

        The home is outside the account's disk limit, so the agent must not be able to fill it.
        """
        with contextlib.suppress(OSError):  # another turn may be at it too
            copies = sorted(self.folder.glob("*/*"), key=lambda copy: -copy.parent.stat().st_mtime)
            for copy, total in zip(copies, itertools.accumulate(copy.stat().st_size for copy in copies)):
                if total > 5 * _LARGEST or copy.parent.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    shutil.rmtree(copy.parent)

    def fetch(self, path: str, anywhere: bool = False) -> str | None:
        """Copies a file of the `sendable` folders, or from `anywhere` in the sandbox. It keeps its name."""
        name = os.path.expanduser(name_in_sandbox(self.policy, path) or path)
        # Hermes has often put its own home in place of a ~ by now.
        home = os.path.expanduser("~/")
        quoted = '"$HOME"/' + shlex.quote(name[len(home) :]) if name.startswith(home) else shlex.quote(name)
        folders = shlex.join(["/"] if anywhere else self.policy["sendable"])
        try:
            output = self.run(_READ.format(path=quoted, folders=folders, mark=_MARK, size=_LARGEST + 1))
            if output.count(_MARK) != 2:
                return None
            if len(content := base64.b64decode(output.split(_MARK)[1])) > _LARGEST:
                raise ValueError("it has more than 50 MiB")
            self._prune()
            copy = self.folder / hashlib.sha256(content).hexdigest()[:16] / os.path.basename(name)
            copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            os.utime(copy.parent)
            if not (copy.is_file() and copy.stat().st_size == len(content)):  # it may be on its way to a chat
                copy.write_bytes(content)
            return str(copy)
        except Exception as error:  # a sandbox that does not start, for one. The text is still sent.
            logging.getLogger("hermes-stacks").warning("%r was not copied from the sandbox: %s", path, error)
            return None
