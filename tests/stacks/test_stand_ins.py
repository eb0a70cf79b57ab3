"""The README's server example, from a bare host to a chat turn and a backup, on the stand-ins."""

import re
from pathlib import Path

import pytest
import yaml

from hermes_stacks.hermes.locks import release_name
from tests.lab import start_host, start_vm
from tests.lab.registry import start_registry
from tests.support.agent import MODEL, QUIET, start_fake_model

README = Path(__file__).parents[2] / "README.md"
LIKE_UBUNTU = {
    "systemctl is-active ssh.socket systemd-resolved": "active\nactive",
    "readlink -f /etc/resolv.conf": "stub-resolv.conf",
    "ufw status": "LIMIT",
}
# What each command prints once the stack is up.
TRAITS = {
    "like-ubuntu-24.04": LIKE_UBUNTU | {"find /usr -name 'dockerd-rootless*' | wc -l | sed s/^/=/": "=0"},
    "like-ubuntu-26.04": LIKE_UBUNTU
    | {"python3 --version": "3.14", "sudo --version": "sudo-rs", "ls --version": "uutils"},
    "old": {"python3 --version": "3.9", "dockerd --version": "20.10"},
}
HERMES = f"/opt/hermes-stacks/hermes/{release_name('0.19.0')}"


@pytest.fixture(scope="module")
def registry():
    with start_registry(login=False) as started:
        yield started


def readme_example(project, host, registry):
    """As the README has it, but for the host and the registry."""
    section = README.read_text().partition("## A server")[2]
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])["config"]
    values = {key.removeprefix("hermes:"): value for key, value in config.items()}
    values |= {"host": f"admin@{host.name}", "image": f"{registry.name}/{values['image']}"}
    registry.introduce_to(host)
    return project.stack("acme", values, {"OPENROUTER_API_KEY": "sk-or-never-sent"})


def passed(result):
    """The example's provider is not in the lab."""
    assert {check["status"] for check in result["checks"] if check["id"] != "model.key"} == {"passed"}
    return {check["id"] for check in result["checks"]}


def delegates_limits(host):
    controllers = host.run("cat /sys/fs/cgroup/cgroup.controllers", check=False).stdout.split()
    return {"cpu", "memory", "pids"} <= set(controllers)


def assert_a_chat_turn_runs_in_the_container(host, stack):
    question = "RUN ls /sys/class/net > seen; echo $((6 * 7))-in-$PWD"
    assert "42-in-/workspace" in stack.project.cli("chat", stack.name, "-q", question).stdout
    assert host.run(f"cat {stack.workspace}/seen").stdout == "lo\n"


@pytest.mark.lab
@pytest.mark.parametrize("release", TRAITS)
def test_the_readmes_server_example(project, registry, release):
    with start_host(release) as host:
        assert host.run("command -v docker rootlesskit; ls /opt", check=False).stdout == ""
        stack = readme_example(project, host, registry)
        if not delegates_limits(host):
            assert "limits.memory" in stack.up(expect=1)["error"]
            stack.change(limits="unlimited")
        start_fake_model(host)
        budget = {"daily": 5, "prices": {MODEL["name"]: {"input": 1, "output": 1}}}
        stack.change(model=MODEL, budget=budget, settings=QUIET, backup={"repository": "/srv/backups"})
        stack.set_secret("HERMES_BACKUP_PASSWORD", "SeCrEt")
        assert {"sandbox.backend", "sandbox.network", "docker.engine"} <= passed(stack.up())
        for command, trait in TRAITS[release].items():
            assert trait in host.run(command).stdout
        open_or_unreadable = "! -type l '(' ! -user root -o -perm /022 -o ! -perm -004 ')'"
        assert host.run(f"find {HERMES} {open_or_unreadable}").stdout == ""

        assert_a_chat_turn_runs_in_the_container(host, stack)

        host.run(f"systemctl start hermes-stacks.backup.acme && rm {stack.workspace}/seen")
        (snapshot,) = project.json("backups", "acme")["acme"]["snapshots"]
        assert project.json("restore", "acme", "--snapshot", snapshot["id"])["acme"]["warnings"] == []
        assert host.run(f"cat {stack.workspace}/seen").stdout == "lo\n"


@pytest.mark.vm
def test_the_readmes_server_example_with_its_limits(project, registry):
    with start_vm() as host:
        assert "docker.limits" in passed(readme_example(project, host, registry).up())
