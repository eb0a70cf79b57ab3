"""Makes the folders that a sandbox can write look empty to Hermes's Python, as they do inside its wall.

On a host without a wall, this closes the routes that no patch knows of. It does not bind other programs, or
code that sets out to get round it.
"""

from __future__ import annotations

import errno
import functools
import os
import re
import sys
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy

_LOOKS = ("stat", "lstat", "readlink")  # which raise no audit event
_ABILITIES = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
_OPENS = frozenset({"open", "sqlite3.connect", "os.chmod", "os.chown", "os.truncate", "os.utime"})
_ENTERS = frozenset({"os.chdir", "os.listdir", "os.scandir"})
_OBEY_A_FOLDER = ("git", "rg")


class HiddenFolders:
    def __init__(self, policy: Policy) -> None:
        needed = [f"{path}/" for path in (policy["home"], sys.prefix)]
        folders = {name for each in policy["agent_writes"] for name in (each, os.path.realpath(each))}
        patterns = [
            re.escape(each) for each in folders if not any(at.startswith(f"{each}/") for at in needed)
        ]
        homes = {policy["home"], os.path.realpath(policy["home"])}
        patterns += [f"{re.escape(home)}/sandboxes/docker/[^/]+/(?:home|workspace)" for home in homes]
        self._below = re.compile(f"(?:{'|'.join(patterns)})/.", re.DOTALL).match

    def has(self, path: Any, or_is: bool = False) -> bool:
        """Tells whether the path leads through something in a hidden folder, `or_is` such a folder."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return False
        name = os.fsdecode(path)
        if not name.startswith("/"):  # to Hermes's home, or to a descriptor
            return False
        if "/." not in name and "//" not in name:
            return bool(self._below(f"{name}/." if or_is else name))
        steps = name.split("/") + ["a"] * or_is  # a link may come before a `..`
        ways = ("/" + "/".join(steps[:count]).lstrip("/") for count in range(2, len(steps) + 1))
        return any(self._below(os.path.normpath(way)) for way in ways)

    def _refuse(self, path: Any, or_is: bool = False) -> None:
        if self.has(path, or_is):
            raise FileNotFoundError(errno.ENOENT, "Only the sandbox has this path", os.fsdecode(path))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OPENS:
            self._refuse(arguments[0])
        elif event in _ENTERS:
            self._refuse(arguments[0], or_is=True)
        elif event == "subprocess.Popen":
            program, words, folder, _ = arguments
            self._refuse(program)
            if os.path.basename(os.fsdecode(program)) in _OBEY_A_FOLDER:
                for path in (folder or os.getcwd(), *words):
                    self._refuse(path, or_is=True)

    def _guarded(self, look: Any) -> Any:
        @functools.wraps(look)
        def guarded(path: Any, *more: Any, **named: Any) -> Any:
            self._refuse(path)
            return look(path, *more, **named)

        for able in _ABILITIES:
            able.update([guarded] if look in able else [])
        return guarded

    def hide(self) -> None:
        for name in _LOOKS:
            setattr(os, name, self._guarded(getattr(os, name)))
        sys.addaudithook(self._audit)
