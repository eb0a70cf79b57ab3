"""A stack's place on one host, and how to act there as the right user."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ParamSpec, Self, TypeVar, cast

from hermes_stacks.assets import ON_HOST
from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.onhost import claims, machine
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, with_home

P = ParamSpec("P")
R = TypeVar("R")

# Root's PATH lacks sbin after `su` and under cron, and runuser is there.
_AS_ROOT = (
    "sh",
    "-c",
    'PATH=$PATH:/usr/sbin:/sbin; [ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"; exec "$@"',
    "sh",
)
# The system's Python, not one from a virtual environment that happens to be active.
_PYTHON = ("sh", "-c", 'p=/usr/bin/python3; [ -x $p ] || p=python3; exec $p -I -S -c "$1"', "sh")
_BOOT = (
    "import sys,json;r=json.loads(sys.stdin.buffer.readline());exec(r['sources']['__main__'],{'request':r})"
)
# Any line about sudo, but for the warning that it prints before it goes on.
_SUDO_REFUSAL = re.compile(r"^(?!sudo: unable to resolve host).*\bsudo.*", re.MULTILINE)


@cache
def _remote_sources() -> dict[str, str]:
    return {path.stem: path.read_text() for path in ON_HOST.glob("*.py")}


@dataclass(frozen=True)
class Site:
    host: Host
    account: str | None
    """None for the login's own."""
    policy: str
    owner: str
    """`project/stack`."""
    machine: str | None = None
    """Once known, no operation runs on another machine at the same address."""

    @classmethod
    def of(cls, host: Host, layout: Layout, owner: str) -> Self:
        return cls(host, layout.account, layout.policy, owner)

    def resolved(self) -> tuple[Self, dict[str, Any]]:
        """With the login's real home in its paths, and the host's facts."""
        facts = self.call(machine.facts)
        return replace(self, policy=with_home(self.policy, facts["home"]), machine=facts["id"]), facts

    def as_admin(self, command: Sequence[str]) -> list[str]:
        """Root with a dedicated account; otherwise there is nobody but the login."""
        return [*_AS_ROOT, *command] if self.account else list(command)

    def as_account(self, command: Sequence[str], *, terminal: bool = False) -> list[str]:
        # A session or a terminal of its own keeps the account from typing into the administrator's.
        runuser = ["runuser", "--pty"] if terminal else ["setsid", "-w", "runuser"]
        return self.as_admin([*runuser, "-u", self.account, "--", *command] if self.account else command)

    def entered(self, command: Sequence[str], *, terminal: bool = False) -> list[str]:
        """As the account, with the environment that Hermes gets."""
        return self.as_account([f"{self.policy}/enter", *command], terminal=terminal)

    def _request(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> bytes:
        request = {
            "sources": _remote_sources(),
            "module": function.__module__.rpartition(".")[2],
            "function": function.__name__,
            "args": args,
            "kwargs": kwargs,
            "machine": self.machine,
        }
        return json.dumps(request).encode() + b"\n"

    def _answer(self, result: connection.Finished) -> Any:
        if result.status or not (line := result.stdout.strip().rpartition("\n")[2]):
            raise StackError(self._explain(result.stderr.strip()))
        answer = json.loads(line)
        if "error" in answer:
            raise StackError(f"On {self.host}: {answer['error']}")
        return answer["result"]

    def _way_to_root(self, stderr: str) -> str:
        if re.search(r"sudo: (command )?not found", stderr):
            return "Run this as root" if self.host.is_local else "Log in as root, with `host.user: root`"
        if "must have a tty" in stderr:
            return "Its sudoers has `requiretty`. Exempt the login with `Defaults:LOGIN !requiretty`"
        return "Run `sudo -v` first" if self.host.is_local else "Allow the login sudo without a password"

    def _explain(self, stderr: str) -> str:
        if re.search(r"python3: (command )?not found", stderr):
            return f"{self.host} has no python3. Install it there."
        if refusal := _SUDO_REFUSAL.search(stderr):
            return (
                f"A dedicated account needs root on {self.host} ({refusal[0]}). {self._way_to_root(stderr)}, "
                "or set `host.sudo: false` and `account.mode: current`."
            )
        return (
            f"A command failed on {self.host}: {stderr.splitlines()[-1] if stderr else 'it gave no reason'}"
        )

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs a function of `onhost` on the host, in one command. Arguments travel on stdin."""
        request = self._request(function, args, kwargs)
        return cast(R, self._answer(connection.run(self.host, self.as_admin([*_PYTHON, _BOOT]), request)))

    @contextmanager
    def host_lock(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Held by a process on the host, so it ends with our connection however we end."""
        process = connection.spawn(self.host, self.as_admin([*_PYTHON, _BOOT]))
        try:
            process.stdin.write(self._request(claims.hold_lock, [self.policy], {}))
            process.stdin.flush()
            while (line := process.stdout.readline().strip()) != b"locked":
                if line == b"waiting":
                    on_wait()
                elif not line or line.startswith(b"{"):
                    raise StackError(f"Cannot take the lock on {self.host}: {line.decode()}")
            yield
        finally:
            # This also replaces what Mitogen says of a lost connection, which is a traceback of its own.
            connection.completed(self.host, connection.finish(process))
