import subprocess
import sys

import pytest

from tests.docs.generated import ROOT

STORY = """
import pytest

@pytest.fixture(scope="module", params=["a", "b"])
def done(): return []

def test_first(done): done.append(1)
def test_apart(): pass
def test_second(done): assert done == [1]
def test_third(done): pass
"""


@pytest.mark.parametrize("choice", [["test_story.py::test_second[b]"], ["-k", "second and b]"]])
def test_a_step_that_is_selected_alone_brings_only_those_before_it(tmp_path, choice):
    (tmp_path / "test_story.py").write_text(STORY)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "tests.steps", *choice]
    environment = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    passed = [line.split()[0].partition("::")[2] for line in said.splitlines() if "PASSED" in line]
    assert passed == ["test_first[b]", "test_second[b]"]
