"""Real playbooks on this machine, with a role that only looks and a PATH without sudo."""

import json
import os
import pwd
import shlex
import shutil

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.playbook import Step, _play, _request, run_steps
from hermes_stacks.hosts.stack_host import StackHost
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
        site = StackHost(Host(address="local"), None, str(tmp_path), "project/stack")
        return run_steps(site, [Step(str(tasks.parent), {})], "/usr/bin/python3", print, root=False)

    return run


def test_nothing_that_a_host_says_is_a_template_or_a_variable(tmp_path):
    """The module stands for a host, whose every result may carry facts."""
    ran, role = tmp_path / "ran", tmp_path / "role"
    template = f"{{{{ lookup('pipe', 'touch {ran}') }}}}"
    python = tmp_path / "{{ 6 * 7 }}"
    python.symlink_to("/usr/bin/python3")
    text = {template: [template, "é😀\x85", "no", "1", 1, None], "vault": {"__ansible_vault": "x"}}
    said = {
        "items": "{{ role_text | dict2items }}",
        "file": "{{ file }}",
        "fact": "{{ ansible_facts.file }}",
    }
    files = {
        "defaults/main.yml": {"file": "the default"},
        "tasks/main.yml": [{"answer": {}}, {"ansible.builtin.set_stats": {"data": {"hermes_shared": said}}}],
    }
    answer = json.dumps({"ansible_facts": {"file": template}})
    module = f"#!/usr/bin/python3\n# WANT_JSON\nprint({answer!r})\n"
    for name, content in (
        {name: json.dumps(each) for name, each in files.items()} | {"library/answer.py": module}
    ).items():
        (role / name).parent.mkdir(parents=True)
        (role / name).write_text(content)
    site = StackHost(Host(address="local"), None, str(tmp_path), "project/stack")
    request = _request(
        site, [Step("role", {"text": text})], shlex.quote(str(python)), root=False, via_sudo=False
    )
    request["play"] = request["play"].replace("name: role\n", f"name: {role}\n")
    played = _play(request | {"check": False, "ssh_options": []}, print, via_sudo=False)
    items = [{"key": key, "value": value} for key, value in text.items()]
    assert played.shared == {"items": items, "file": "the default", "fact": template}
    assert not ran.exists()


def test_becoming_who_you_are_needs_no_sudo(run_as):
    assert run_as(pwd.getpwuid(os.getuid()).pw_name).changed == ["Look"]


def test_a_missing_sudo_is_named_without_mitogens_command_line(run_as):
    with pytest.raises(StackError, match=r"No such file.*sudo") as error:
        run_as("nobody")
    assert len(str(error.value)) < 200
