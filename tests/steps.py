"""Tests that share a fixture of their module or class, such as a host, are steps that build on each other.

Setting a host up for each would take hours. So a step that is selected alone brings those before it.
"""

from itertools import takewhile

import pytest

_AS_WRITTEN = pytest.StashKey()


def _shared(item):
    """The names of its fixtures that outlast it, each with its parameter."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return {
        name: parameters.get(name)
        for name, definitions in item._fixtureinfo.name2fixturedefs.items()
        if definitions[-1].scope in ("module", "class")
    }


def _builds_on(step, earlier):
    if bool(step.get_closest_marker("vm")) != bool(earlier.get_closest_marker("vm")):
        return False  # their hosts are of different labs
    ours, theirs = _shared(step), _shared(earlier)
    common = ours.keys() & theirs.keys()
    return bool(common) and all(ours[name] == theirs[name] for name in common)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    collector.stash[_AS_WRITTEN] = [node for node in report.result if isinstance(node, pytest.Function)]
    return report


@pytest.hookimpl(wrapper=True)  # so that it comes after -k and -m
def pytest_collection_modifyitems(items):
    yield
    known = {item.nodeid for item in items}

    def with_earlier(step):
        for earlier in takewhile(lambda other: other.nodeid != step.nodeid, step.parent.stash[_AS_WRITTEN]):
            if earlier.nodeid not in known and _builds_on(step, earlier):
                known.add(earlier.nodeid)
                yield from with_earlier(earlier)
        yield step

    items[:] = [step for item in items for step in with_earlier(item)]
