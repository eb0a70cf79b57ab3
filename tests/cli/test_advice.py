"""Advice is followed to the letter, so it must not lead to a refusal."""

import re
import sys

import pytest

from hermes_stacks.cli import advice, terminal
from hermes_stacks.project.scaffold import init_project
from tests.support.offline import secrets

VERCEL = {"backend": "vercel", "secrets": secrets("VERCEL_TOKEN", "VERCEL_PROJECT_ID", "VERCEL_TEAM_ID")}


def test_the_line_that_installs_hermes_is_accepted(load, tmp_path):
    text = advice.adding_hermes(init_project(tmp_path / "ops"), load({"backend": "bubblewrap"}))
    line = re.search(r"  hermes:install: .*", text)[0]
    assert load(f"config:\n  hermes:backend: bubblewrap\n{line}\n").stack.install.pypi


def test_a_hermes_without_the_backend_is_not_advised(load, tmp_path):
    assert "pypi" not in advice.adding_hermes(init_project(tmp_path / "ops"), load(VERCEL))


@pytest.mark.parametrize(("folder", "program"), [(".", "./hermes-stacks"), ("stacks", "./../hermes-stacks")])
def test_a_checkouts_command_is_named_by_its_path(monkeypatch, tmp_path, folder, program):
    (tmp_path / "hermes-stacks").touch()
    (tmp_path / "stacks").mkdir()
    monkeypatch.chdir(tmp_path / folder)
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / ".venv"))
    said = "hermes-stacks did not write /etc/hermes-stacks. Run `{0} up dev`, and then {0} dashboard dev."
    assert terminal.pasteable(said.format("hermes-stacks")) == said.format(program)
