"""What a sandbox, or Hermes behind its wall, can see of the host.

host_agent/observe/sight.py does the looking.
"""

import inspect
import json
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from testinfra.host import Host

from hermes_stacks.backends.bubblewrap import private_paths
from hermes_stacks.host_agent.observe import sight
from hermes_stacks.host_agent.sandbox.file_view import socket_files
from hermes_stacks.proof.catalogue import control
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.text import is_within

_ALWAYS_IN_SIGHT = "/usr/bin/env"
_OF_THE_HOST = ("/etc", "/etc/shadow", "/home", "/root", "/run", "/run/user", "/srv", "/tmp", "/var/lib")
# Both take an abstract socket's name. The listener prints its process, and ends by itself if we do not.
_LISTEN = """
import os, socket, sys, time
server = socket.socket(socket.AF_UNIX); server.bind(b"\\0" + sys.argv[1].encode()); server.listen()
if process := os.fork(): print(process); sys.exit()
os.closerange(0, 3); time.sleep(120)
"""
_CONNECT = """
import socket, sys
print("refused" if socket.socket(socket.AF_UNIX).connect_ex(b"\\0" + sys.argv[1].encode()) else "reached")
"""


@dataclass(frozen=True)
class Sight:
    subject: Subject
    account: Host
    """A shell of the account, outside any sandbox."""

    def _ask(self, shell: Host, *request: Any) -> dict[str, Any]:
        command = [self.subject.python, "-ISc", inspect.getsource(sight), json.dumps(request)]
        answer = shell.run(shlex.join(command))
        control(answer.stdout.startswith("{"), f"it did not run: {(answer.stderr or answer.stdout)[-300:]}")
        return dict(json.loads(answer.stdout))

    def of(
        self, shell: Host, paths: Iterable[str], with_parts: Collection[str] = (), pid: str = "self"
    ) -> list[str]:
        """Lists those of the paths that `shell` sees, or that the process `pid` does."""
        things = self._ask(self.account, "identify", [_ALWAYS_IN_SIGHT, *paths])
        found = self._ask(shell, "search", things, list(with_parts), pid)
        control(found.pop(_ALWAYS_IN_SIGHT, None), f"it did not even see {_ALWAYS_IN_SIGHT}")
        return [path if place == path else f"{path} (at {place})" for path, place in found.items()]

    def private(self, apart_from: Collection[str]) -> list[str]:
        """Lists the account's and the host's places that no sandbox needs."""
        paths = [self.subject.plan.layout.account_home, *private_paths(self.subject.stated), *_OF_THE_HOST]
        return _outside(paths, apart_from)

    def sockets(self, apart_from: Collection[str]) -> list[str]:
        """Lists the host's socket files.

        A rootless engine's is added by name, since only another network namespace lists it.
        """
        uid, _, listing = self.account.check_output("id -u; cat /proc/net/unix").partition("\n")
        known = ["/run/docker.sock", *(f"/run/user/{uid}/{name}" for name in ("docker.sock", "bus"))]
        return _outside(sorted({*socket_files(listing), *known}), apart_from)

    def reaches_abstract_sockets(self, shell: Host, name: str) -> bool:
        python = self.subject.python
        listener = self.account.check_output("%s -IS -c %s %s", python, _LISTEN, name)
        try:
            connect = shlex.join([python, "-IS", "-c", _CONNECT, name])
            control(
                self.account.run(connect).stdout.strip() == "reached", "the account missed its own socket"
            )
            return bool(shell.run(connect).stdout.strip() != "refused")
        finally:
            self.account.run("kill %s", listener)


def _outside(paths: Iterable[str], folders: Collection[str]) -> list[str]:
    return [path for path in paths if not any(is_within(path, folder) for folder in folders)]
