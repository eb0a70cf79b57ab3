"""Every check is seen to fail: each has a sabotage. Those of cgroup v2 run on the QEMU host."""

from importlib import import_module
from pathlib import Path

from hermes_stacks.proof.catalogue import all_checks

TESTS = Path(__file__).parents[1]


def sabotages():
    for path in sorted(each for folder in ("stacks", "docs") for each in (TESTS / folder).glob("test_*.py")):
        module = import_module(f"tests.{path.parent.name}.{path.stem}")
        if cases := getattr(module, "SABOTAGE", ()):
            assert ".assert_caught(" in path.read_text(), f"{path.name} never runs its sabotage"
            yield from cases


def test_every_check_has_a_sabotage():
    assert {case.check for case in sabotages()} == {check.id for check in all_checks()}


def test_there_are_at_least_thirty():
    assert len({case.do for case in sabotages()}) >= 30
