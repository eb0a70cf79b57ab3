"""Hermes's wall, on a live stack that release 0.2.0 made without one, and on a host that cannot build it."""

import shlex
import subprocess

import pytest

from tests.lab import sandbox_archive, start_host
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, chat, start_fake_model, wait_until
from tests.support.project import COMMAND
from tests.support.release import run_by_release

pytestmark = pytest.mark.lab

PORT = 8670
UNIT = "hermes-stacks-bot.service"
ANSWERS = f"timeout 120 sh -c 'until curl -sf 127.0.0.1:{PORT}/health; do sleep 0.2; done'"


def mounted(source, place):
    return {
        "do": f"mkdir -p {source} {place}; mount --bind {source} {place}",
        "undo": f"umount {place}; rmdir {place}",
    }


SABOTAGE = [
    Sabotage(
        "hermes.wall",
        "the engine's folder in the home",
        **mounted("/run/user/$(id -u $account)", "$home/run"),
        finding="run/docker.sock",
    ),
    Sabotage(
        "hermes.workspace",
        "a part of the workspace in the home",
        **mounted("$workspace/part", "$home/part"),
        finding="hermes/part",
    ),
    Sabotage(
        "hermes.workspace",
        "a gateway that was started with the workspace in sight",
        "cp -a $policy/enter.json /root/; cp -a $policy/proven /root/; "
        """sed -i 's|"binds": \\[\\]|"binds": [["$workspace", "/w", false]]|' $policy/enter.json; """
        f"sha256sum $policy/enter > $policy/proven; systemctl restart {UNIT}; {ANSWERS}; "
        "cp -a /root/enter.json /root/proven $policy/",
        f"systemctl restart {UNIT}; {ANSWERS}",
        finding="the running gateway sees",
    ),
    Sabotage(
        "sandbox.sidecars", "the home in the workspace", **mounted("$home", "$workspace/home"), finding=".env"
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        start_fake_model(started)
        yield started


def values_for(host, **more):
    image = {"archive": str(sandbox_archive())}
    return lab_values(host, schema=2, backend="docker", image=image, limits="unlimited", model=MODEL, **more)


@pytest.fixture(scope="module")
def stack(shared_project, host):
    """Has come over from 0.2.0 with one `up`."""
    values = values_for(host, gateway={"api": {"port": PORT}})
    stack = shared_project.stack("bot", values, {"API_SERVER_KEY": API_KEY})
    with run_by_release(shared_project, "0.2.0"):
        stack.up()
    chat(host, PORT, "echo kept > note; echo also > /root/note")
    host.run(f"echo tea > {stack.home}/memories/MEMORY.md", user=stack.account)
    stack.refusal = shared_project.cli("chat", "bot", "-q", "hello", expect=1).stderr
    stack.upgrade = stack.up()
    return stack


def as_hermes(host, stack, script):
    """What a program gets that Hermes was tricked into running."""
    done = host.run(
        shlex.join([f"{stack.policy}/enter", "bash", "-c", script]), user=stack.account, check=False
    )
    return done.stdout + done.stderr


@pytest.mark.tidy
def test_a_live_stack_of_the_last_release_comes_over_whole(stack, host):
    assert "left Hermes itself unconfined" in stack.refusal
    assert stack.upgrade["generation"] == 2
    assert r"kept\nalso" in chat(host, PORT, "cat note /root/note")
    assert "tea" in host.run("cat /run/model-request").stdout
    checks = stack.verify()
    assert {check["status"] for check in checks.values()} == {"passed"}
    assert {"hermes.wall", "hermes.workspace", "sandbox.sidecars"} <= set(checks)


@pytest.mark.tidy
def test_a_program_in_hermess_place_finds_nothing_else(stack, host):
    places = (
        f"{stack.workspace}/note {stack.home}/sandboxes/* {stack.policy}/generations /run/user /etc/shadow"
    )
    script = (
        f"ls -d {places} {stack.home}/.env 2>&-; pgrep -c 'sshd|dockerd'; /usr/bin/docker ps 2>&-; echo $?"
    )
    assert as_hermes(host, stack, script).split() == [f"{stack.home}/.env", "0", "1"]


@pytest.mark.tidy
def test_it_cannot_have_the_guard_mount_anything_else(stack, host):
    image = host.run(f"cat {stack.policy}/image-id").stdout.strip()
    script = f"""cd {stack.home}; ln -s {stack.data}/account link
        for each in skills cache cache/images logs sandboxes; do mv $each gone 2>&- && echo moved; done
        for volume in $PWD/link:/x:ro $PWD/link:/x $PWD/sandboxes/docker/../../link/home:/x {stack.data}:/x:ro
        do docker run --rm -v $volume {image} echo mounted; done
        docker remove-images x
        ln -s ../../account/planted logs/new; mv logs/new logs/errors.log; docker pull x
        rm link logs/errors.log; docker run --rm {image} cat /workspace/note"""
    said = as_hermes(host, stack, script)
    assert (said.count("refused"), "moved" in said, "mounted" in said) == (6, False, False)
    assert "kept" in said
    host.run(f"test ! -e {stack.data}/account/planted")


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_another_hermes_knows_that_the_gateway_runs(stack, host):
    assert "Gateway is running" in stack.project.cli("hermes", "bot", "--", "cron", "status").stdout
    host.run(f"test -e {stack.home}/gateway.lock")


@pytest.mark.tidy
def test_hermess_own_command_ends_with_ours(stack, host):
    command = [COMMAND, "hermes", "bot", "--", "logs", "gateway", "--follow"]
    options = {"cwd": stack.project.root, "env": stack.project.environment, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as ours:
        wait_until(host, f"pgrep -u {stack.account} -f '^[^ ]*python3 [^ ]*mended-hermes.*--follow'")
        ours.terminate()
    wait_until(host, f"! pgrep -u {stack.account} -f -- --follow", seconds=30)


def test_a_host_that_cannot_build_the_wall_says_so_until_it_can(project, host):
    drop_in = "/run/systemd/system/ssh.service.d"
    restart = "systemctl daemon-reload; systemctl restart ssh; pkill -u admin sshd || true"
    host.run(f"systemctl start docker; gpasswd -a admin docker; mkdir -p {drop_in}")
    host.run(f"printf '[Service]\\nRestrictNamespaces=~user\\n' > {drop_in}/lab.conf; {restart}")
    own = project.stack(
        "own", values_for(host) | {"host": {"address": host.name, "sudo": False}, "network": "none"}
    )
    result = own.up()
    assert "NO WALL here, because this host allows your account no user namespaces" in str(
        result["exposures"]
    )
    assert "hermes.wall" not in {check["id"] for check in result["checks"]}

    host.run(f"rm -r {drop_in}; {restart}")
    result = own.up()
    assert "NO WALL" not in str(result["exposures"])
    assert {check["id"]: check["status"] for check in result["checks"]}["hermes.wall"] == "passed"
