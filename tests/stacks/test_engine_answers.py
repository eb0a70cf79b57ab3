"""The real engine behind a wrapper that spoils its answer: always a failure, never an all-clear."""

import os
import shutil
import sys

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.project.project import Project as ProductProject
from hermes_stacks.project.pulumi_stack import PulumiStack
from tests.support import Project

pytestmark = pytest.mark.slow

WRAPPER = """#!{python}
import os, subprocess, sys
from pathlib import Path

fault, arguments = os.environ.get("FAULT"), sys.argv[1:]
log = next((word.partition("=")[2] for word in arguments if word.startswith("--event-log=")), None)
if not fault:
    os.execv({engine!r}, ["pulumi", *arguments])
if not log:
    status = subprocess.run([{engine!r}, *arguments], stdout=subprocess.DEVNULL).returncode
    print(end=fault.strip())
    sys.exit(status)
copy = Path({copy!r})
mode = Path(log).parent.stat().st_mode & 0o777
assert Path(log).is_file() and mode == 0o700, "macOS needs a file, and others must not read it"
# The engine says nothing about a log that it cannot open.
moved = "--event-log=" + str(copy / "nowhere" if fault == "lost" else copy)
status = subprocess.run([{engine!r}, *arguments, moved]).returncode
if fault != "lost":
    whole = copy.read_text()
    lines = whole.splitlines(keepends=True)
    Path(log).write_text({{
        "cut short": whole[: whole.index("summaryEvent")],
        "garbled": "".join(line[:40] + "\\n" if "hermes:Generation" in line else line for line in lines),
        "only a summary": "".join(line for line in lines if "summaryEvent" in line),
    }}[fault])
sys.exit(status)
"""
UNKNOWN = "its result is not known"


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    for name in ("bin", "home"):
        (folder / name).mkdir()
    wrapper = folder / "bin/pulumi"
    wrapper.write_text(
        WRAPPER.format(python=sys.executable, engine=shutil.which("pulumi"), copy=str(folder / "events"))
    )
    wrapper.chmod(0o755)
    return Project(folder / "project", HOME=str(folder / "home"), PATH=f"{folder}/bin:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def drifted(shared_project):
    values = {"backend": "local", "host": {"address": "local", "sudo": False}}
    stack = shared_project.stack("one", values, {"TOKEN": "SeCrEt"})
    stack.up()
    (shared_project.root.parent / "home/.hermes/profiles/one/.env").write_text("TOKEN=other\n")
    return stack


@pytest.fixture
def spoil(drifted, monkeypatch):
    return lambda fault: monkeypatch.setitem(drifted.project.environment, "FAULT", fault)


def test_the_wrapper_alone_hides_nothing(drifted):
    assert drifted.drift(expect=3)["drift"]


@pytest.mark.parametrize("fault", ["cut short", "garbled", "only a summary"])
def test_part_of_a_log_is_no_answer(drifted, spoil, fault):
    spoil(fault)
    assert UNKNOWN in drifted.drift(expect=1)["error"]
    assert "SeCrEt" not in (drifted.project.root.parent / "events").read_text()


@pytest.mark.parametrize(
    ("question", "printed"),
    [("outputs", " "), ("has_resources", " "), ("has_resources", "{}"), ("secrets", '{"version": 3, "deplo')],
)
def test_a_query_without_an_answer_is_not_an_empty_stack(drifted, monkeypatch, question, printed):
    for name in ("PATH", "HOME", "PULUMI_HOME"):
        monkeypatch.setenv(name, drifted.project.environment[name])
    ask = getattr(PulumiStack(ProductProject.find(drifted.project.root), "one"), question)
    assert ask()
    monkeypatch.setenv("FAULT", printed)
    with pytest.raises(StackError, match=UNKNOWN):
        ask()


@pytest.mark.parametrize("command", ["drift", "preview", "up --yes", "destroy --yes"])
def test_a_lost_log_is_a_failure(drifted, spoil, command):
    spoil("lost")
    done = drifted.project.cli(*command.split(), "one", expect=1)
    assert UNKNOWN in done.stderr
    assert done.stdout == ""
