"""Real playbooks on this machine, with a role that only looks and a PATH without sudo."""

import json
import os
import pwd
import shutil

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.site import Site
from hermes_stacks.spec.host import Host

pytestmark = pytest.mark.slow


@pytest.fixture
def run_as(tmp_path, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("id", "sh", "env", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))

    def run(user):
        tasks = tmp_path / "role/tasks"
        tasks.mkdir(parents=True)
        task = {"name": "Look", "ansible.builtin.command": "id", "become": True, "become_user": user}
        (tasks / "main.yml").write_text(json.dumps([task]))
        site = Site(Host(address="local"), None, str(tmp_path), "project/stack")
        return run_steps(site, [Step(str(tasks.parent), {})], "/usr/bin/python3", print, root=False)

    return run


def test_becoming_who_you_are_needs_no_sudo(run_as):
    assert run_as(pwd.getpwuid(os.getuid()).pw_name).changed == ["Look"]


def test_a_missing_sudo_is_named_without_mitogens_command_line(run_as):
    with pytest.raises(StackError, match=r"No such file.*sudo") as error:
        run_as("nobody")
    assert len(str(error.value)) < 200
