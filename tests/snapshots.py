"""Starts each test from what its fixtures set up, whichever tests ran before it.

A module's fixture may return something with `snapshot()`, such as a host or a project. That method returns
a function that brings the thing back. After each of the module's fixtures, all such things that it depends on
are saved, and they are brought back before a test or another fixture builds on it.

A host has to boot for that. So a test that leaves all fit for any other test has the mark `tidy`.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

_SNAPSHOTS = pytest.StashKey()


class Snapshots:
    """Those of one module."""

    def __init__(self):
        self._by_fixture = {}  # in the order of their making, which is after what each depends on
        self._ancestors = {}
        self._in_place = {}

    def _chosen(self, fixtures):
        """Returns each thing's snapshot from the last of these fixtures that had it."""
        makers = {}
        for name in (name for name in self._by_fixture if name in fixtures):
            for thing in self._by_fixture[name]:
                rival = makers.setdefault(thing, name)
                assert rival in self._ancestors[name], f"{name} and {rival} both change {thing}"
                makers[thing] = name
        return {thing: self._by_fixture[name][thing] for thing, name in makers.items()}

    def restore(self, fixtures):
        """Brings back what the fixtures set up, and returns those things."""
        chosen = self._chosen(fixtures)
        due = [snapshot for thing, snapshot in chosen.items() if self._in_place.get(thing) is not snapshot]
        self.forget(chosen)  # should one of them fail
        with ThreadPoolExecutor(8) as pool:  # side by side, since one host may wait for another
            list(pool.map(lambda snapshot: snapshot(), due))
        self._in_place |= chosen
        return list(chosen)

    def forget(self, things=None):
        """Notes that the things, or all, may have changed."""
        for thing in list(self._in_place if things is None else things):
            self._in_place.pop(thing, None)

    def save(self, fixture, dependencies, things):
        self._ancestors[fixture] = {fixture}.union(*(self._ancestors.get(name, ()) for name in dependencies))
        self._by_fixture[fixture] = {thing: thing.snapshot() for thing in dict.fromkeys(things)}
        self._in_place |= self._by_fixture[fixture]


def _of_module(node):
    return node.getparent(pytest.Module).stash.setdefault(_SNAPSHOTS, Snapshots())


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef, request):
    if fixturedef.scope != "module":
        return (yield)
    snapshots = _of_module(request.node)
    things = snapshots.restore(fixturedef.argnames)
    snapshots.forget(things)
    value = yield
    snapshots.save(fixturedef.argname, fixturedef.argnames, things + [value] * hasattr(value, "snapshot"))
    return value


@pytest.fixture(autouse=True)
def _as_set_up(request):
    snapshots = _of_module(request.node)
    things = snapshots.restore(request.fixturenames)
    if not request.node.get_closest_marker("tidy"):
        snapshots.forget(things)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        _of_module(item).forget()
    return report
