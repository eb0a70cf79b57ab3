"""What a test finds is what its fixtures set up."""

import subprocess
import sys

import pytest

from tests.docs.generated import ROOT

MODULE = """
import pytest

class Notes:
    def __init__(self): self.lines, self.restores = [], 0
    def snapshot(self):
        saved = list(self.lines)
        def restore(): self.lines, self.restores = list(saved), self.restores + 1
        return restore

@pytest.fixture(scope="module")
def notes(): return Notes()
@pytest.fixture(scope="module")
def left(notes): notes.lines.append("left")
@pytest.fixture(scope="module")
def right(notes): notes.lines.append("right")
"""


def outcomes(folder, tests):
    (folder / "test_module.py").write_text(MODULE + "\n".join(tests))
    command = [sys.executable, "-m", "pytest", "-v", "-p", "tests.snapshots"]
    environment = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    said = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True).stdout
    return [line.split()[1] for line in said.splitlines() if line.startswith("test_module.py::")]


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_tests_does_not_matter(tmp_path, order):
    tests = [
        "def test_a(notes, left): assert notes.lines.pop() == 'left'",
        "def test_b(notes): assert notes.lines == []; notes.lines.append('b')",
        "def test_c(notes, right): assert notes.lines == ['right']",
        "def test_d(left, notes): assert notes.lines == ['left']",
    ]
    assert outcomes(tmp_path, tests[::order]) == ["PASSED"] * 4


def test_nothing_is_restored_after_a_tidy_test_unless_it_failed(tmp_path):
    tests = [
        "@pytest.mark.tidy\ndef test_a(notes, left): assert notes.restores == 0",
        "@pytest.mark.tidy\ndef test_b(notes, left): assert notes.restores == 0",
        "@pytest.mark.tidy\ndef test_c(notes, left): assert notes.lines.clear()",
        "def test_d(notes, left): assert (notes.lines, notes.restores) == (['left'], 1)",
    ]
    assert outcomes(tmp_path, tests) == ["PASSED", "PASSED", "FAILED", "PASSED"]


def test_two_fixtures_that_change_one_thing_apart_are_refused(tmp_path):
    assert outcomes(tmp_path, ["def test_a(left, right): pass"]) == ["ERROR"]
