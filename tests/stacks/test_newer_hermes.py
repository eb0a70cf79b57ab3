"""Hermes 0.22.2 on each backend, on one host. test_bubblewrap_plugin.py has it on bubblewrap."""

import pytest

from tests.lab import newer_hermes, sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.support.agent import API_KEY, MODEL, chat, start_fake_model

pytestmark = pytest.mark.lab

PORT = 8670
GIVEN, WITHHELD = "given-SeCrEt", "withheld-SeCrEt"


@pytest.fixture(scope="module")
def host():
    lent = {newer_hermes.WHEELS_ON_HOST: newer_hermes.newer_wheelhouse()}
    with start_host(prepared=True, apptainer=True, lend=lent) as host:
        host.run("touch /srv/marker")
        newer_hermes.install_newer_hermes(host)
        start_fake_model(host)
        yield host


def new_stack(project, host, name, secrets, **values):
    install = {"existing": f"{newer_hermes.VENV}/bin/hermes", "version": newer_hermes.VERSION}
    quiet = {"security": {"tirith_enabled": False, "allow_lazy_installs": False}}
    common = {"host": host.name, "install": install, "model": MODEL, "settings": quiet}
    return project.stack(name, common | values, secrets)


def assert_proven(stack, *among):
    checks = {check["id"]: check["status"] for check in stack.up()["checks"]}
    assert {name: status for name, status in checks.items() if status != "passed"} == {}
    assert {"hermes.settings", "sandbox.backend", *among} <= set(checks)


def turn(stack, command):
    return stack.project.cli("chat", stack.name, "-q", f"RUN {command}").stdout


@pytest.fixture(scope="module")
def bot(shared_project, host):
    return new_stack(
        shared_project,
        host,
        "bot",
        {"API_SERVER_KEY": API_KEY, "GIVEN": GIVEN, "WEATHER_KEY": WITHHELD},
        backend="docker",
        image={"archive": str(sandbox_archive())},
        limits="unlimited",
        env={"TOKEN": {"secret": "GIVEN"}},
        gateway={"api": {"port": PORT}},
    )


def test_docker_answers_a_turn_through_the_gateway(bot, host):
    assert_proven(bot, "docker.engine", "gateway.sandbox")
    answer = chat(host, PORT, "ls /.dockerenv /srv/marker 2>/dev/null; touch /usr/installed; echo ${#TOKEN}")
    assert rf"/.dockerenv\n{len(GIVEN)}" in answer
    assert "/srv/marker" not in answer


def test_another_hermes_process_keeps_the_container(bot):
    assert "42-kept" in turn(bot, "test -e /usr/installed && echo $((6*7))-kept")


def test_the_live_agent_is_proven(bot):
    assert {check["status"] for check in bot.verify().values()} == {"passed"}
    assert bot.drift()["drift"] == {}
    bot.destroy()


def test_local(project, host):
    stack = new_stack(project, host, "plain", {}, backend="local", env={"REGION": "north"})
    assert_proven(stack)
    assert f"north-in-{stack.workspace}" in turn(stack, "echo $REGION-in-$PWD")


def test_ssh(project, host):
    stack = new_stack(
        project, host, "far", {}, backend="ssh", ssh={"target": host.name}, env={"REGION": "north"}
    )
    assert_proven(stack, "ssh.login")
    assert "north-as-sandbox-far" in turn(stack, "echo $REGION-as-$(whoami)")


def test_apptainer(project, host):
    values = {
        "image": {"archive": str(sandbox_archive())},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = new_stack(project, host, "sif", {}, backend="apptainer", env={"REGION": "north"}, **values)
    assert_proven(stack, "singularity.instances")
    assert "north-in-/workspace" in turn(stack, "test -e /srv/marker || echo $REGION-in-$PWD")
