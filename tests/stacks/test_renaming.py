"""A stack that is up while its project or its file is renamed or copied, with the real engine."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import Project

pytestmark = pytest.mark.slow

LOCAL = {"backend": "local", "host": {"address": "local", "sudo": False}, "home": "~/agent"}


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("renaming")
    (folder / "home").mkdir()
    return Project(folder / "ops", HOME=str(folder / "home"))


@pytest.fixture(scope="module")
def stack(shared_project):
    stack = shared_project.stack("one", LOCAL, {"TOKEN": "SeCrEt"})
    stack.up()
    return stack


def has_secret(stack):
    files = (path for path in Path(stack.project.environment["HOME"]).rglob("*") if path.is_file())
    return any(b"SeCrEt" in path.read_bytes() for path in files)


@contextmanager
def restored(file):
    text = file.read_text()
    try:
        yield text
    finally:
        file.write_text(text)


@contextmanager
def renamed_project(stack):
    with restored(file := stack.project.root / "Pulumi.yaml") as text:
        file.write_text(re.sub(r"(?m)^name: .*", "name: other", text))
        yield


def statuses(project):
    return {name: row["status"] for name, row in project.json("check", expect=2).items()}


def test_only_the_copy_is_refused(stack):
    copies = [shutil.copy(stack.file, stack.file.with_name(f"Pulumi.{name}.yaml")) for name in ("a", "z")]
    try:
        rows = stack.project.json("drift", "--all", expect=2)
        assert {name: row["status"] for name, row in rows.items()} == {
            "a": "invalid",
            "one": "ok",
            "z": "invalid",
        }
        assert "collides with the stack" in rows["a"]["error"]
        # Being up gives no right to a folder that the stack does not have yet.
        with restored(stack.file):
            stack.change(workspace="~/agent/work")
            assert statuses(stack.project)["one"] == "invalid"
    finally:
        for copy in copies:
            copy.unlink()


def test_a_renamed_project_is_told_what_is_up(stack):
    with renamed_project(stack):
        for error in (stack.destroy(expect=1)["error"], stack.project.cli("purge", "one", expect=1).stderr):
            assert "ops/one is up, with its secrets" in error
            assert "/agent" in error
            assert "put `name: ops` back" in error
        with restored(stack.file):
            stack.file.unlink()
            assert "put `name: ops` back" in stack.project.cli("destroy", "one", "--yes", expect=1).stderr
    assert has_secret(stack)


def test_another_teams_namesake_is_not_taken_for_ours(stack, tmp_path):
    theirs = Project(tmp_path / "theirs", HOME=stack.project.environment["HOME"]).stack("one", LOCAL)
    assert theirs.destroy()["notices"] == ["was not up."]
    assert has_secret(stack)


def test_list_does_without_a_state_that_cannot_be_read(stack, monkeypatch, tmp_path):
    monkeypatch.setitem(stack.project.environment, "PULUMI_BACKEND_URL", f"file://{tmp_path}/absent")
    done = stack.project.cli("list", "--json")
    assert "The state could not be read" in done.stderr
    assert [row["stack"] for row in json.loads(done.stdout)["stacks"]] == ["one"]


def test_a_stack_without_a_file_is_listed_and_destroyed_by_name_alone(stack, monkeypatch):
    project = stack.project
    row = project.json("list")["one"]
    assert row["file_missing"] is False
    with restored(stack.file):
        stack.file.unlink()
        assert "destroy one`" in project.cli("list").stdout
        with monkeypatch.context() as chosen:
            chosen.setitem(project.environment, "PULUMI_BACKEND_URL", f"file://{project.root}/.state")
            assert project.json("list") == {"one": row | {"file_missing": True}}
        for wide in ("--all", "o*"):
            project.cli("destroy", wide, "--yes", expect=2)
        assert has_secret(stack)

        assert stack.destroy()["changes"]
        assert not has_secret(stack)
        assert not stack.file.exists()
        assert "no stack yet" in project.cli("list", expect=2).stderr


def test_what_destroy_kept_is_purged_under_the_earlier_name(stack):
    stack.destroy()
    with renamed_project(stack):
        assert "ops/one has its files" in stack.project.cli("purge", "one", expect=1).stderr
    stack.project.cli("purge", "one", "--confirm", "one")
    assert not Path(stack.project.environment["HOME"], "agent").exists()
