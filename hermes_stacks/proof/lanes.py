"""Runs the checks of the host in a second process, beside those that go through Hermes and its sandbox.

Threads would not do, since pytest's fixtures are not made for them.
"""

import os
from collections.abc import Generator
from contextlib import suppress

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.proof.fixtures import SUBJECT
from hermes_stacks.proof.selection import check_of


def _needs_only_the_host(item: pytest.Function) -> bool:
    check = check_of(item)
    assert check
    return not (check.needs_sandboxes or {"hermes", "sandbox"} & set(item.fixturenames))


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    subject = session.config.stash[SUBJECT]
    checks = [item for item in session.items if isinstance(item, pytest.Function)]
    of_the_host = [item for item in checks if _needs_only_the_host(item)]
    # A cloud's checks call its provider from here, and macOS does not allow that in a fork.
    if len(of_the_host) in (0, len(checks)) or subject.plan.stack.is_cloud:
        return (yield)
    with suppress(StackError):  # each check that needs it will say so
        _ = subject.observed  # once for both, and before the proof has a sandbox
    if child := os.fork():
        session.items = [item for item in checks if item not in of_the_host]
        try:
            return (yield)
        finally:
            os.waitpid(child, 0)
    session.items = list(of_the_host)
    try:
        return (yield)
    finally:
        os._exit(0)  # a result that is missing fails the proof
