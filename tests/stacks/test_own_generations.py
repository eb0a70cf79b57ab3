"""Generations in your own account, where config.yaml and .env also hold what you added."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.agent import MODEL

pytestmark = pytest.mark.slow


def test_a_removed_key_goes_even_after_destroy_and_yours_stays(project):
    stack = project.stack(
        "mine", {"backend": "local", "model": MODEL, "host": {"address": "local", "sudo": False}}
    )
    preview = project.cli("preview", "mine").stdout
    assert preview.startswith("mine: to be created\n  + backend: local\n")
    assert preview.count("\n  + ") == 3
    assert len(preview.splitlines()) == 5  # the last says that there is no budget
    config = Path(stack.up()["home"], "config.yaml")
    config.write_text(config.read_text() + "display: {compact: true}\n")
    stack.destroy()

    stack.change(model={"provider": "deepseek", "base_url": None})
    stack.up()
    assert "base_url" not in config.read_text()
    assert "compact: true" in config.read_text()

    stack.change(timeout="9m")
    finding = stack.verify("--only", "files.content", expect=1)["files.content"]["detail"]
    assert finding == "generation 1 differs from the stack file in timeout"


def test_a_damaged_old_record_does_not_take_an_update_back(project):
    stack = project.stack("mine", {"backend": "local", "host": {"address": "local", "sudo": False}})
    home = Path(project.environment["HOME"])
    stack.up()
    (first,) = home.rglob("generations/1/record.json")
    stack.change(timeout="9m")
    stack.up()
    first.write_text("{")
    stack.change(timeout="8m")
    assert stack.up()["generation"] == 3
    assert stack.verify("--only", "files.content")["files.content"]["status"] == "passed"


def test_after_a_rollback_nothing_vouches_for_the_rejected_generation(project):
    values = {"backend": "local", "host": {"address": "local", "sudo": False}}
    stack = project.stack("mine", values, {"TOKEN": "secret"})  # which the engine also masks in the plan
    stack.up()
    stack.change(timeout="9m")
    stack.up()
    project.cli("rollback", "mine", "--yes")
    said = project.cli("up", "mine", "--yes", "--no-refresh").stdout
    assert "The host was NOT read" in said
    assert "passed" not in said

    assert stack.up()["generation"] == 3
    assert project.json("rollback", "mine", "--yes")["mine"]["generation"] == 1


def test_an_unchanged_stack_needs_no_engine_run_and_any_difference_gets_one(project, tmp_path):
    (project.root / "SOUL.md").write_text("You cost ${HOME}.\nYou are a clerk.\n")
    values = {"schema": 2, "backend": "local", "host": {"address": "local", "sudo": False}}
    stack = project.stack("mine", values | {"agent": {"soul": "SOUL.md"}}, {"TOKEN": "first-SeCrEt"})
    first, home = stack.up(), Path(project.environment["HOME"])
    assert first["steps"][-2:] == ["check the live agent", "commit"]

    spy, log = tmp_path / "bin/pulumi", tmp_path / "pulumi.log"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$1" >> {log}\nexec {shutil.which("pulumi")} "$@"\n')
    spy.chmod(0o755)
    project.environment["PATH"] = f"{spy.parent}:{project.environment['PATH']}"
    again, drift = stack.up(), stack.drift()
    assert set(log.read_text().split()) == {"stack"}
    assert again == first | {"changes": [], "steps": []}
    assert drift == stack.drift("--deep")

    env, stamp = Path(first["home"], ".env"), home / ".config/hermes-stacks/mine/proven"
    copy = stamp.with_name("current") / ".env"
    sound = {path: path.read_text() for path in (env, copy, stamp)}
    for path in (env, copy):  # as by an administrator who replaces a key wherever grep finds it
        path.write_text(sound[path].replace("first", "other"))
    project.execute(["sh", "-c", f"sha256sum $(cut -d' ' -f3 {stamp}) > new; cat new > {stamp}"])
    assert list(stack.drift(expect=3)["drift"]) == [".env TOKEN"]
    for path, text in sound.items():
        path.write_text(text)

    (project.root / "SOUL.md").write_text("You cost ${HOME}.\nYou are a cook.\n")
    assert stack.drift(expect=3)["steps"] == first["steps"]
    assert re.search("clerk.*cook", stack.pulumi("preview", "--diff").text, re.DOTALL)

    (project.root / "SOUL.md").write_text("You cost ${HOME}.\nYou are a clerk.\n")
    shutil.rmtree(project.root / ".state")
    assert {change["operation"] for change in stack.drift(expect=3)["changes"]} == {"create"}
