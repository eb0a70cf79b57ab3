"""The guard before a stub ssh. tests/stacks/test_ssh.py has it before the real one."""

from pathlib import Path

import pytest

from hermes_stacks.backends.ssh import ALIAS


@pytest.fixture
def guard(guarded):
    guard = guarded("ssh", backend="ssh", ssh={"target": "admin@worker"})
    Path(guard.policy["tmp"]).mkdir(parents=True)
    return guard


def test_only_listed_variables_are_sent(guard):
    arguments = guard.passed_on("-o", "SendEnv=LC_KEY", "-o", "SendEnv=TOKEN", ALIAS, "true")["arguments"]
    assert [word for word in arguments if "SendEnv" in word] == ["-oSendEnv=REGION", "-oSendEnv=TOKEN"]
    (logged,) = guard.log.splitlines()
    assert "LC_KEY was withheld" in logged


@pytest.mark.parametrize(
    "options", ["-F /dev/null", "-o HostName=other", "-oProxyCommand=x", "-A", "-R 1:a:1", "-J a", "-l root"]
)
def test_an_unknown_option_is_refused(guard, options):
    done = guard(*options.split(), ALIAS, "true")
    assert (done.returncode, done.stdout) == (255, "")
    assert "does not allow" in done.stderr


def test_nothing_after_the_host_is_an_option(guard):
    assert guard.passed_on(ALIAS, "-A")["arguments"][-3:] == ["--", ALIAS, "-A"]


def test_another_host_gets_nothing_of_the_stack(guard):
    call = guard.passed_on("-p", "2", "git@forge.example")
    assert call["arguments"] == ["-p", "2", "git@forge.example"]
    assert "TOKEN" not in call["environment"]


def test_the_stack_and_the_proof_each_keep_their_own_sockets(guard, tmp_path):
    asked = ["-o", "ControlPath=/run/user/1000/hermes-ssh/a.sock", ALIAS]
    call = guard.passed_on(*asked)
    assert "-oControlPath=a.sock" in call["arguments"]
    assert call["folder"] == f"{guard.policy['tmp']}/hermes-ssh"
    guard.environment["HERMES_STACKS_SCRATCH"] = str(tmp_path)
    assert guard.passed_on(*asked)["folder"] == f"{tmp_path}/hermes-ssh"
