"""Answers one question about many stacks of a host, in one command."""

from __future__ import annotations

import json
import os
import pwd
import selectors
import signal
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import users
from hermes_stacks.host_agent.system.crashes import cause_of
from hermes_stacks.host_agent.system.processes import forked
from hermes_stacks.host_agent.update import claims


class Claimed(NamedTuple):
    policy: str
    home: str
    account: str | None
    claim: dict[str, Any]

    def become_account(self) -> None:
        """Becomes the stack's account, if any. It can plant anything in its home, so only it reads there."""
        if self.account:
            users.become(pwd.getpwnam(self.account).pw_uid)


def expanded(policy: str) -> str:
    """Expands ${HOME} in the path. Asking for the login's home first would take a command of its own."""
    return policy.replace("${HOME}", os.path.expanduser("~"))


def claimed(project: str, policies: Mapping[str, str]) -> dict[str, Claimed]:
    """Returns those of the stacks that have a claim on this host, by name, even after `destroy`."""
    found = {}
    for name, written in policies.items():
        if claim := claims.record_of(policy := expanded(written), f"{project}/{name}"):
            found[name] = Claimed(policy, claim["paths"]["home"], claim["account"], claim)
    return found


def _answer(work: Callable[[], Any]) -> str:
    try:
        answer = work()
    except (Refused, OSError) as error:
        answer = {"error": str(error)}
    except Exception as error:
        answer = {"error": f"its files could not be read ({cause_of(error)})"}
    return json.dumps(answer)


def in_batches(works: Mapping[str, Callable[[], Any]], seconds: int) -> dict[str, Any]:
    """Runs `side_by_side` on a few at a time, for work that keeps the processors busy."""
    items, size = list(works.items()), 4 * (os.cpu_count() or 1)
    batches = (dict(items[first : first + size]) for first in range(0, len(items), size))
    return {name: answer for batch in batches for name, answer in side_by_side(batch, seconds).items()}


def side_by_side(works: Mapping[str, Callable[[], Any]], seconds: int) -> dict[str, Any]:
    """Runs the works in parallel, and returns their answers by name. A failure is {"error": reason}.

    Each has a process of its own, so that none can hang or fail another.
    """
    waiting, children, said = selectors.DefaultSelector(), [], dict.fromkeys(works, b"")
    for name, work in works.items():
        child, reading = forked(partial(_answer, work))
        children.append(child)
        waiting.register(reading, selectors.EVENT_READ, name)
    deadline, answers = time.monotonic() + seconds, {}
    while waiting.get_map() and (left := deadline - time.monotonic()) > 0:
        for ready, _ in waiting.select(left):
            said[ready.data] += (chunk := os.read(ready.fd, 2**16))
            if not chunk:
                waiting.unregister(ready.fd)
                answers[ready.data] = (
                    json.loads(said[ready.data]) if said[ready.data].endswith(b"}") else None
                )
    for child in children:
        os.kill(child, signal.SIGKILL)
    return {name: answers.get(name) or {"error": f"there was no answer in {seconds} s"} for name in works}
