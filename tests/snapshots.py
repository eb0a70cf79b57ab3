"""Starts each test from what its fixtures set up, whichever tests ran before it.

A module's fixture may return something with `snapshot()`, such as a host or a project. That method returns
a function that brings the thing back. After each of the module's fixtures, all such things that it has or
depends on are saved, and they are brought back before a test or another fixture builds on it.

A host has to boot for that. So a test that leaves all fit for any other test has the mark `tidy`.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

_SNAPSHOTS, _CURRENT = pytest.StashKey(), pytest.StashKey()


class Snapshots:
    """Those of one module."""

    def __init__(self):
        self._things = {}  # by fixture, in the order of their making, which is after what each depends on
        self._ancestors = {}
        self._saved = {}  # by fixture and thing
        self._as_left_by = {}  # the fixture, for each thing that has not changed since

    def _last_makers(self, fixtures):
        """Returns, for each thing of these fixtures, the last one that had it."""
        makers = {}
        for name in (name for name in self._things if name in fixtures):
            for thing in self._things[name]:
                rival = makers.setdefault(thing, name)
                assert rival in self._ancestors[name], f"{name} and {rival} both change {thing}"
                makers[thing] = name
        return makers

    def restore(self, fixtures):
        """Brings back what the fixtures set up, and returns those things."""
        makers = self._last_makers(fixtures)
        due = [(name, thing) for thing, name in makers.items() if self._as_left_by.get(thing) != name]
        self.forget(makers)  # should one of them fail
        with ThreadPoolExecutor(8) as pool:  # side by side, since one host may wait for another
            list(pool.map(lambda key: self._saved[key](), due))
        self._as_left_by |= makers
        return list(makers)

    def forget(self, things):
        """Notes that the things may have changed."""
        for thing in things:
            self._as_left_by.pop(thing, None)

    def distrust(self):
        """After a failure, has all restored that can be."""
        self.forget([thing for name, thing in self._saved if self._as_left_by.get(thing) == name])

    def add(self, fixture, dependencies, things, *, save):
        self._ancestors[fixture] = {fixture}.union(*(self._ancestors.get(name, ()) for name in dependencies))
        self._things[fixture] = list(dict.fromkeys(things))
        self._saved |= {(fixture, thing): thing.snapshot() for thing in self._things[fixture] if save}
        self._as_left_by |= dict.fromkeys(things, fixture)


def _of_module(node):
    return node.getparent(pytest.Module).stash.setdefault(_SNAPSHOTS, Snapshots())


def _module_fixtures(test):
    """Returns the arguments of each, by its name."""
    definitions = {name: each[-1] for name, each in test._fixtureinfo.name2fixturedefs.items()}
    return {name: each.argnames for name, each in definitions.items() if each.scope == "module"}


def _is_returned_to(fixture, current):
    """Tells whether a later test must go back to what the fixture leaves. If none does, no copy is made."""
    tests = [test for test in current.session.items if test.path == current.path]
    used, stays = set(), True
    for test in tests[tests.index(current) :]:
        own = _module_fixtures(test)
        starts_from_it = fixture in own and not any(fixture in own[name] for name in own.keys() & used)
        if starts_from_it and not (stays and used <= own.keys()):
            return True
        used |= own.keys()
        stays = stays and fixture in own and bool(test.get_closest_marker("tidy"))
    return False


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.config.stash[_CURRENT] = item


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef, request):
    if fixturedef.scope != "module":
        return (yield)
    name, snapshots = fixturedef.argname, _of_module(request.node)
    things = snapshots.restore(fixturedef.argnames)
    snapshots.forget(things)
    value = yield
    things += [value] if hasattr(value, "snapshot") else []
    snapshots.add(
        name, fixturedef.argnames, things, save=_is_returned_to(name, request.config.stash[_CURRENT])
    )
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
        _of_module(item).distrust()
    return report
