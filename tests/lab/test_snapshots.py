"""What a test finds is what its fixtures set up."""

import random
import subprocess
import sys

from tests.docs.generated import ROOT

TIDY = "@pytest.mark.tidy\n"
MODULE = """
import pytest

class Notes:
    def __init__(self): self.lines, self.copies, self.restores = [], 0, 0
    def snapshot(self):
        self.copies += 1
        saved = list(self.lines)
        def restore(): self.lines, self.restores = list(saved), self.restores + 1
        return restore

@pytest.fixture(scope="module")
def notes(): return Notes()
@pytest.fixture(scope="module")
def left(notes): notes.lines.append("left")
@pytest.fixture(scope="module")
def right(notes): notes.lines.append("right")
@pytest.fixture(scope="module")
def further(notes, left): notes.lines.append("further")
"""


def outcomes(folder, *modules):
    for number, tests in enumerate(modules):
        (folder / f"test_{number}.py").write_text(MODULE + "\n".join(tests))
    command = [sys.executable, "-m", "pytest", "-v", "-p", "tests.snapshots"]
    environment = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    said = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True).stdout
    return [line.split()[1] for line in said.splitlines() if line.startswith("test_") and "::" in line]


def random_module(chance):
    states = {
        "notes": [],
        "notes, left": ["left"],
        "right, notes": ["right"],
        "further, notes": ["left", "further"],
    }
    for number, (fixtures, lines) in enumerate(chance.choices(list(states.items()), k=5)):
        test = f"def test_{number}({fixtures}): assert notes.lines == {lines}"
        yield chance.choice([TIDY + test, f"{test}; notes.lines.append('changed')"])


def test_the_order_of_tests_does_not_matter(tmp_path):
    chance = random.Random(23)
    assert outcomes(tmp_path, *(random_module(chance) for _ in range(60))) == ["PASSED"] * 300


def test_tidy_tests_that_only_go_forward_need_no_copy(tmp_path):
    tests = [
        TIDY + "def test_a(notes, left): pass",
        TIDY + "def test_b(notes, further): pass",
        "def test_c(notes, further): assert notes.copies == notes.restores == 0",
    ]
    assert outcomes(tmp_path, tests) == ["PASSED"] * 3


def test_a_tidy_test_that_failed_is_not_trusted(tmp_path):
    tests = [
        "def test_a(notes, left): pass",
        TIDY + "def test_b(notes, left): assert notes.lines.clear()",
        "def test_c(notes, left): assert notes.lines == ['left']",
    ]
    assert outcomes(tmp_path, tests) == ["PASSED", "FAILED", "PASSED"]


def test_two_fixtures_that_change_one_thing_apart_are_refused(tmp_path):
    assert outcomes(tmp_path, ["def test_a(left, right): pass"]) == ["ERROR"]
