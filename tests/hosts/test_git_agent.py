"""Git's ssh-agent, run from a temporary folder."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from hermes_stacks.host_agent.launcher import ssh_agent
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.protocol import Service
from hermes_stacks.host_agent.system import users
from hermes_stacks.host_agent.update import services

GIT = Service("git", "git.service", "its ssh-agent", "git cannot log in", files=[ssh_agent.SCRIPT])


def inner(tmp):
    (socket,) = tmp.glob("git-*")
    return socket


def move_folder(tmp):
    (tmp / "git").rename(tmp / "old")
    shutil.copytree(tmp / "old", tmp / "git", ignore=lambda _, names: names)


DAMAGES = {
    "its socket is deleted": lambda tmp: (tmp / "git/agent").unlink(),
    "the socket behind it is deleted": lambda tmp: inner(tmp).unlink(),
    "its folder is replaced": move_folder,
}


def remove_keys(tmp):
    variables = os.environ | {"SSH_AUTH_SOCK": inner(tmp).name}
    subprocess.run(["ssh-add", "-qD"], cwd=tmp, env=variables, check=True)


@pytest.fixture
def agent(tmp_path):
    """Starts it, with its policy in `tmp_path` and its sockets in `tmp_path/tmp`."""
    (tmp_path / "tmp").mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    host_keys = {"KEY": [(tmp_path / "key.pub").read_text().strip()]}
    for name, data in {
        ssh_agent.POLICY: {"folder": str(tmp_path / "tmp/git"), "host_keys": host_keys, "tunnel": []},
        ssh_agent.SECRETS: {"KEY": (tmp_path / "key").read_text()},
        "claim.json": {"account": pwd.getpwuid(os.getuid()).pw_name},
    }.items():
        (tmp_path / name).write_text(json.dumps(data))
    (script := tmp_path / ssh_agent.SCRIPT).write_text(f"from {ssh_agent.__name__} import main; main()")
    with (tmp_path / ssh_agent.SECRETS).open() as keys:
        process = subprocess.Popen([sys.executable, script], stdin=keys, start_new_session=True)
    assert process.wait(30) == 0
    yield process
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("damage", [*DAMAGES.values(), remove_keys], ids=[*DAMAGES, "its keys are removed"])
@pytest.mark.usefixtures("agent")
def test_an_active_agent_that_is_of_no_use_is_found_and_restarted(tmp_path, monkeypatch, damage):
    actions = []
    monkeypatch.setattr(users, "become", lambda _: None)  # which needs root
    monkeypatch.setattr(services, "is_enabled", lambda _: True)
    monkeypatch.setattr(services, "_systemctl", lambda action, _: actions.append(action))

    def found():
        services.start(str(tmp_path), [GIT])
        return list(
            map(sentence, services.findings(str(tmp_path), [GIT], {GIT.unit: {"ActiveState": "active"}}))
        )

    assert found() == []
    damage(tmp_path / "tmp")
    assert found() == ["its ssh-agent does not serve its socket, so git cannot log in"]
    assert actions == ["start", "restart"]


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_it_ends_when_commands_lose_the_way_to_it_so_that_it_is_started_again(tmp_path, agent, damage):
    def runs():
        listed = subprocess.run(["ps", "-o", "stat=", "-s", str(agent.pid)], capture_output=True, text=True)
        return any(not state.startswith("Z") for state in listed.stdout.split())

    assert runs()
    damage(tmp_path / "tmp")
    deadline = time.monotonic() + 20
    while runs():
        assert time.monotonic() < deadline
        time.sleep(0.1)
