"""Adds a stack's checks to a pytest run."""

from pathlib import Path
from types import FunctionType

import pytest

from hermes_stacks.proof import catalogue, fixtures
from hermes_stacks.proof.catalogue import Check
from hermes_stacks.proof.subject import Subject

_FIRST_TOPICS = ("host", "files", "hermes", "sandbox")


def check_of(item: pytest.Item) -> Check | None:
    return getattr(getattr(item, "function", None), "hermes_check", None)


def _position(item: pytest.Item) -> int:
    """Returns a test's sort key: the checks from the outside in, and users' own tests last."""
    if not (check := check_of(item)):
        return len(_FIRST_TOPICS) + 1
    topic = check.id.partition(".")[0]
    return _FIRST_TOPICS.index(topic) if topic in _FIRST_TOPICS else len(_FIRST_TOPICS)


def _topic_of(module: Path) -> str:
    return module.parent.name if module.stem == "checks" else module.stem


class CheckPlugin:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[fixtures.SUBJECT] = self.subject
        config.pluginmanager.register(fixtures)

    @pytest.hookimpl(tryfirst=True)  # so that -k sees the checks too
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        plan, request = self.subject.plan, self.subject.request
        for path in sorted(catalogue.modules().values(), key=_topic_of):
            module = pytest.Module.from_parent(session, path=path)
            items += (
                item
                for item in session.genitems(module)
                if (check := check_of(item)) and check.applies(plan, request)
            )
        items.sort(key=_position)

    def pytest_pycollect_makeitem(self, collector: pytest.Collector, obj: object) -> pytest.Item | None:
        if isinstance(obj, FunctionType) and (check := vars(obj).get("hermes_check")):
            return pytest.Function.from_parent(collector, name=check.id, callobj=obj)
        return None
