"""Hermes 0.22.2 on each backend, on one host. test_bubblewrap_plugin.py has it on bubblewrap."""

import json
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.clouds import fakes
from tests.lab import newer_hermes, sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.lab.packages import HERMES_VENV
from tests.lab.strace import lent_strace
from tests.support import Sabotage
from tests.support.agent import API_KEY, MODEL, chat, start_fake_model
from tests.support.bot import (
    AGENT,
    SECRETS,
    TELEGRAM,
    TOKEN,
    USER,
    Bot,
    assert_files_go_both_ways,
    assert_the_chat_is_told_the_truth,
    crm_server,
    sha256,
    start_fake_telegram,
    write_agent,
)
from tests.support.hostile_workspace import NEWER_SETTINGS, assert_hermes_keeps_out_of_the_workspace
from tests.support.patched_hermes import trial_script
from tests.support.sandbox_suite import add_authority, assert_sandbox_is_as_stated

pytestmark = pytest.mark.lab

PORT = 8670
GIVEN, WITHHELD = "given-SeCrEt", "withheld-SeCrEt"
ENGINE = "docker -H unix:///run/user/$(id -u $account)/docker.sock"
AGENTS = f"$({ENGINE} ps -aq --filter label=hermes-task-id=default)"
SKILL = (
    "---\nname: weather\ndescription: d\nrequired_environment_variables: [WEATHER_KEY, TOKEN]\n---\nLook.\n"
)
USE_THE_SKILL = """
import os, sys
os.environ["TIRITH_ENABLED"] = "false"
import gateway.run, run_agent
from tools import env_passthrough, skills_tool, terminal_tool
skills_tool.skill_view("weather")
assert "WEATHER_KEY" in env_passthrough.get_all_passthrough()
print(terminal_tool.terminal_tool(command=sys.argv[1]))
"""
# The fake runs the commands that Hermes sends it, so it too stays on the lab's host.
SERVE_DAYTONA = """
import json, signal
from fakes.daytona import FakeDaytona
with FakeDaytona() as fake:
    print(json.dumps([fake.environment["DAYTONA_API_URL"], fake.credentials()]), flush=True)
    signal.pause()
"""
ON_DOCKER = [
    Sabotage(
        "docker.working",
        "the container has lost its shell",
        f"{ENGINE} exec {AGENTS} mv /usr/bin/bash /usr/bin/gone",
        f"{ENGINE} exec {AGENTS} mv /usr/bin/gone /usr/bin/bash",
        finding="cannot run a command",
    ),
    Sabotage(
        "docker.working",
        "the workspace is replaced by a copy",
        "cp -a $workspace $data/copy; rm -r $workspace; mv $data/copy $workspace",
        "$enter --reset",
        finding="has a former copy of /var/lib/hermes-stacks/bot/workspace at /workspace",
    ),
]
IN_A_CLOUD = Sabotage(
    "cloud.attachments",
    "the host's files allowed by /etc",
    "mkdir /etc/hermes; echo HERMES_MEDIA_ALLOW_DIRS=/ > /etc/hermes/.env",
    "rm -r /etc/hermes",
    finding="can be sent",
)
SABOTAGE = [*ON_DOCKER, IN_A_CLOUD]


@pytest.fixture(scope="module")
def host():
    lent = newer_hermes.lent_newer_hermes() | lent_strace()
    with start_host(prepared=True, apptainer=True, lend=lent) as host:
        host.run("touch /srv/marker")
        add_authority(host)
        start_fake_model(host)
        start_fake_telegram(host)
        yield host


def new_stack(project, host, name, secrets, **values):
    install = {"existing": f"{newer_hermes.VENV}/bin/hermes", "version": newer_hermes.VERSION}
    common = {"host": host.name, "install": install, "model": MODEL}
    return project.stack(name, common | values, secrets)


def assert_proven(stack, *among):
    checks = {check["id"]: check["status"] for check in stack.up()["checks"]}
    assert {name: status for name, status in checks.items() if status != "passed"} == {}
    assert {"hermes.settings", "sandbox.backend", *among} <= set(checks)


def turn(stack, command):
    return stack.project.cli("chat", stack.name, "-q", f"RUN {command}").stdout


@pytest.fixture(scope="module")
def bot(shared_project, host):
    write_agent(shared_project, host)
    tools = {"mcp": {"crm": crm_server(f"{newer_hermes.VENV}/bin/python")}}
    stack = new_stack(
        shared_project,
        host,
        "bot",
        {"API_SERVER_KEY": API_KEY, "GIVEN": GIVEN, "WEATHER_KEY": WITHHELD} | SECRETS,
        backend="docker",
        image={"archive": str(sandbox_archive())},
        limits="unlimited",
        env={"TOKEN": {"secret": "GIVEN"}},
        gateway={"api": {"port": PORT}, "telegram": {"allowed_users": [USER]}},
        agent=AGENT
        | tools
        | {"jobs": {"tick": {"schedule": "* * * * *", "script": "jobs/sync.sh", "deliver": "telegram:77"}}},
        settings={"platforms": {"telegram": TELEGRAM}} | NEWER_SETTINGS,
    )
    assert_proven(stack, "docker.engine", "gateway.sandbox", "agent.tools", "agent.contents")
    return stack


@pytest.mark.tidy
def test_docker_answers_a_turn_through_the_gateway(bot, host):
    answer = chat(host, PORT, "ls /.dockerenv /srv/marker 2>/dev/null; echo ${#TOKEN}")
    assert rf"/.dockerenv\n{len(GIVEN)}" in answer
    assert "/srv/marker" not in answer


@pytest.mark.tidy
def test_files_skills_and_chat_commands_work_through_a_bot(bot, host):
    assert_files_go_both_ways(bot, host, Bot(host), "/workspace")
    assert_the_chat_is_told_the_truth(Bot(host))


@pytest.mark.tidy
def test_another_hermes_process_keeps_the_container(bot, host):
    chat(host, PORT, "touch /usr/installed")
    assert "42-kept" in turn(bot, "test -e /usr/installed && echo $((6*7))-kept")


@pytest.mark.tidy
def test_a_variable_that_only_a_skill_declares_is_withheld(bot, host):
    host.run(f"mkdir -p {bot.home}/skills/weather; cat > $_/SKILL.md", user=bot.account, stdin=SKILL)
    for venv in (newer_hermes.VENV, HERMES_VENV):  # the one passes its name, and the other its value
        command = [f"{bot.policy}/enter", f"{venv}/bin/python", "-c", USE_THE_SKILL]
        done = host.run(shlex.join([*command, "echo ${#TOKEN} ${#WEATHER_KEY}"]), user=bot.account)
        assert json.loads(done.stdout.splitlines()[-1])["output"] == f"{len(GIVEN)} 0"
    for log in ("journalctl -t hermes-stacks", f"cat {bot.home}/logs/errors.log"):
        text = host.run(log).stdout
        assert text.count("add `WEATHER_KEY: {secret: WEATHER_KEY}` to `env`") == 1
        assert "SeCrEt" not in text
        assert "refused a call" not in text


@pytest.mark.tidy
def test_the_live_agent_is_proven(bot, host):
    chat(host, PORT, "true")
    Bot(host).wait_for("synced", chat=77, since=0)
    checks = bot.verify()
    assert {check["status"] for check in checks.values()} == {"passed"}
    assert "docker.working" in checks
    assert bot.drift()["drift"] == {}


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", ON_DOCKER, ids=str)
def test_sabotage_is_caught(bot, host, sabotage):
    chat(host, PORT, "true")
    sabotage.assert_caught(bot, host)


@pytest.mark.tidy
def test_up_repairs_a_workspace_that_was_replaced_under_the_container(bot, host):
    chat(host, PORT, "true")
    host.run(f"cd {bot.data}; cp -a workspace copy; rm -r workspace; mv copy workspace")
    result = bot.up()
    assert "the live sandbox" in result["drift"]
    assert "The sandbox is replaced" in " ".join(result["interruptions"])


@pytest.mark.tidy
def test_after_a_reset_the_gateway_works_and_a_stopped_container_is_not_broken(bot, host):
    chat(host, PORT, "true")
    host.run(f"{bot.policy}/enter --reset", user=bot.account)
    assert "42" in chat(host, PORT, "touch new && echo $((6*7))")
    host.run(f"account={bot.account}; test -e {bot.workspace}/new && {ENGINE} kill {AGENTS}")
    assert host.run(f"{bot.policy}/enter {bot.policy}/docker broken-sandboxes", user=bot.account).stdout == ""
    assert "42" in chat(host, PORT, "echo $((6*7))")


@pytest.mark.tidy
def test_the_sandbox_is_as_stated_on_docker(bot, host):
    assert_sandbox_is_as_stated(bot, host, Bot(host), "/workspace")


@pytest.mark.tidy
def test_a_database_that_was_deleted_under_the_gateway_fails(bot, host):
    host.run(f"rm {bot.home}/state.db")
    result = bot.verify("--only", "gateway.running", expect=1)["gateway.running"]
    bot.project.cli("restart", bot.name)
    assert "no session is saved" in result["detail"]


def test_hermes_keeps_out_of_the_workspace_on_docker(bot, host):
    assert_hermes_keeps_out_of_the_workspace(bot, host, Bot(host), "/workspace", venv=newer_hermes.VENV)


@pytest.mark.tidy
def test_hermes_keeps_out_of_the_workspace_on_bubblewrap(project, host):
    values = {
        "gateway": {"telegram": {"allowed_users": [USER]}},
        "settings": {"platforms": {"telegram": TELEGRAM}} | NEWER_SETTINGS,
    }
    stack = new_stack(project, host, "wrap", {"TELEGRAM_BOT_TOKEN": TOKEN}, backend="bubblewrap", **values)
    assert_proven(stack)
    assert_sandbox_is_as_stated(stack, host, Bot(host), stack.workspace, path="/usr/bin")
    assert_hermes_keeps_out_of_the_workspace(
        stack, host, Bot(host), stack.workspace, venv=newer_hermes.VENV, also_unwalled=True
    )


@pytest.mark.tidy
def test_the_agent_is_held_to_its_tools_and_jobs(host, load):
    host.run("bash", stdin=trial_script(load, f"{newer_hermes.VENV}/bin/python", newer_hermes.VERSION))


@pytest.mark.tidy
def test_local(project, host):
    stack = new_stack(project, host, "plain", {}, backend="local", env={"REGION": "north"})
    assert_proven(stack)
    assert f"north-in-{stack.workspace}" in turn(stack, "echo $REGION-in-$PWD")


@pytest.mark.tidy
def test_ssh(project, host):
    values = {"ssh": {"target": host.name}, "workspace": "/srv/far", "env": {"REGION": "north"}}
    stack = new_stack(project, host, "far", {}, backend="ssh", **values)
    assert_proven(stack, "ssh.login")
    assert "north-as-sandbox-far" in turn(stack, "echo $REGION-as-$(whoami)")


@pytest.mark.tidy
def test_apptainer(project, host):
    values = {
        "image": {"archive": str(sandbox_archive())},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = new_stack(project, host, "sif", {}, backend="apptainer", env={"REGION": "north"}, **values)
    assert_proven(stack, "singularity.instances")
    assert "north-in-/workspace" in turn(stack, "test -e /srv/marker || echo $REGION-in-$PWD")


@contextmanager
def daytona_on(host):
    """Yields its address, which works here too, and its credential."""
    host.run("install -D /dev/null /srv/fake/fakes/__init__.py")
    for name in ("base", "rest", "daytona", "daytona_toolbox"):
        source = Path(fakes.__file__).with_name(f"{name}.py").read_text()
        host.run(f"cat > /srv/fake/fakes/{name}.py", stdin=source)
    host.run("cat > /srv/fake/serve.py", stdin=SERVE_DAYTONA)
    host.run("systemd-run -p StandardOutput=file:/srv/fake/said python3 /srv/fake/serve.py")
    url, credential = json.loads(
        host.run("timeout 30 sh -c 'until grep . /srv/fake/said; do sleep .1; done'").stdout
    )
    place = url.split("/")[2]
    forward = ["ssh", "-L", f"{place}:{place}", host.name, "echo; cat"]
    with subprocess.Popen(forward, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
        ssh.stdout.readline()
        yield url, credential


def assert_only_the_sandboxs_files_are_sent(host):
    """The fake's sandbox is the host itself. So the host's file is asked for while none runs."""
    bot = Bot(host)
    host.run("echo private > /usr/local/lib/host.csv")
    bot.ask("SAY First.\nMEDIA:/usr/local/lib/host.csv", answer="First")
    assert "made-42" in bot.ask("RUN echo 1 > /srv/fake/out.csv; echo made-$((6*7))")
    bot.tell("SAY Second.\nMEDIA:/srv/fake/out.csv")
    assert bot.wait_for("^out.csv")["sha256"] == sha256(b"1\n")
    assert "host.csv" not in [each.get("name") for each in bot.sent()]


def test_clouds(project, host):
    with fakes.FakeModal() as modal, fakes.FakeVercel() as vercel, daytona_on(host) as (url, key):
        project.environment |= modal.environment | vercel.environment
        values = {"backend": "daytona", "daytona": {"api_url": url}}
        values["gateway"] = {"telegram": {"allowed_users": [USER]}}
        values["settings"] = {"platforms": {"telegram": TELEGRAM}} | NEWER_SETTINGS
        daytona = new_stack(project, host, "daytona", key | {"TELEGRAM_BOT_TOKEN": TOKEN}, **values)
        for name, fake in (("modal", modal), ("vercel", vercel)):
            secrets = {name: value for name, value in fake.credentials().items() if "ENVIRONMENT" not in name}
            new_stack(project, host, name, secrets, backend=fake.backend)
        rows = project.json("up", "--all", "--yes")
        assert rows.keys() == {"daytona", "modal", "vercel"}
        for row in rows.values():
            passed = {check["id"] for check in row["checks"] if check["status"] == "passed"}
            assert {check["id"] for check in row["checks"]} - passed == {"cloud.live"}
            assert {"hermes.settings", "cloud.sdk", "cloud.credential"} <= passed
        assert daytona.verify("--live", "--only", "cloud.live")["cloud.live"]["status"] == "passed"
        assert "cloud.attachments" in {check["id"] for check in rows["daytona"]["checks"]}
        IN_A_CLOUD.assert_caught(daytona, host)
        assert_only_the_sandboxs_files_are_sent(host)
        assert "42-in-" in turn(daytona, "test $DAYTONA_SANDBOX_ID && echo $((6*7))-in-$PWD")
        # The older Hermes does not survive a look into the host's /root.
        older = f"{daytona.policy}/enter {HERMES_VENV}/bin/hermes chat -Q -q hello"
        assert "RESULT hello" in host.run(older, user=daytona.account).stdout
