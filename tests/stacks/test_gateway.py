"""The gateway as a service, on rootless Docker and then on Podman."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import sandbox_archive, start_host
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, chat, start_fake_model
from tests.support.project import COMMAND
from tests.support.seals import by_hand

pytestmark = pytest.mark.lab

PORT = 8650
UNIT = "hermes-stacks-bot.service"
WHERE = "ls /srv/marker /.dockerenv /run/.containerenv 2>/dev/null"
START_DOCKERD = "/etc/systemd/user/docker-$account.bin/start-dockerd"
USER_SYSTEMCTL = "$enter --outside systemctl --user"


def override(line):
    folder = f"/run/systemd/system/{UNIT}.d"
    return {
        "do": f"mkdir {folder}; printf '[Service]\\n{line}' > {folder}/x.conf; systemctl daemon-reload",
        "undo": f"rm -r {folder}; systemctl daemon-reload",
    }


INSIDE_THE_WALL = "nsenter --mount --pid --target $(pgrep -u $account -nf '[m]ended-hermes.*gateway run')"
SABOTAGE = [
    Sabotage(
        "gateway.agent",
        "settings that only the gateway sees",
        "sed 's/fake/dearer/' $home/config.yaml > $home/cache/other;"
        f"{INSIDE_THE_WALL} mount --bind $home/cache/other $home/config.yaml",
        f"{INSIDE_THE_WALL} umount $home/config.yaml; rm $home/cache/other",
        finding="its model is dearer",
    ),
    Sabotage(
        "gateway.patches",
        "a required patch that did not apply",
        """sed -i 's/"context_files": "[a-z]*"/"context_files": "absent"/' $home/gateway_patches.json""",
        saves="$home/gateway_patches.json",
        finding="it lacks the patch context_files",
    ),
    Sabotage(
        "gateway.patches",
        "the record of an earlier gateway",
        """sed -i -E 's/"[0-9]+"]/"1"]/' $home/gateway_patches.json""",
        saves="$home/gateway_patches.json",
        finding="no running gateway has recorded its patches",
    ),
    Sabotage(
        "host.account",
        "in the docker group",
        "gpasswd -a $account docker",
        "gpasswd -d $account docker",
        finding="docker",
    ),
    Sabotage(
        "gateway.unit", "hardening switched off", **override("ProtectSystem=no"), finding="ProtectSystem"
    ),
    Sabotage(
        "gateway.sandbox",
        "the engine hidden",
        **override("InaccessiblePaths=/usr/bin/docker"),
        finding="guard",
    ),
    Sabotage(
        "gateway.running",
        "files changed under it",
        "echo '#' >> $home/.env",
        saves="$home/.env",
        finding="outdated",
    ),
    Sabotage(
        "docker.engine",
        "a stopped engine",
        f"{USER_SYSTEMCTL} stop docker-$account",
        f"{USER_SYSTEMCTL} start docker-$account",
        finding="does not answer",
    ),
    Sabotage(
        "docker.engine",
        "an engine that listens on TCP too",
        "sed -i 's|exec dockerd|& -H unix://$XDG_RUNTIME_DIR/docker.sock -H 127.0.0.1:2375 --tls=false|' "
        f"{START_DOCKERD}; {USER_SYSTEMCTL} restart docker-$account",
        f"sed -i 's| -H .* --tls=false||' {START_DOCKERD}; {USER_SYSTEMCTL} restart docker-$account",
        finding="127.0.0.1:2375",
    ),
    Sabotage(
        "files.readers",
        "the engine's socket opened to all",
        "cd /run/user/$(id -u $account); chmod 755 .; chmod 666 docker.sock",
        "cd /run/user/$(id -u $account); chmod 700 .; chmod 660 docker.sock",
        finding="docker.sock lets any user act as hermes-bot",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        started.run("touch /srv/marker")
        start_fake_model(started)
        yield started


@pytest.fixture(scope="module")
def limited(shared_project, host):
    """`up` has run with the default limits."""
    values = lab_values(host, backend="docker", image={"archive": str(sandbox_archive())}, model=MODEL)
    values |= {"gateway": {"api": {"port": PORT}}, "workspace": "/home/clients/bot é %h"}
    values |= {"settings": QUIET}
    stack = shared_project.stack("bot", values, {"API_SERVER_KEY": API_KEY})
    stack.with_limits = stack.up(expect=None)
    return stack


@pytest.fixture(scope="module")
def stack(limited, host):
    limited.change(limits="unlimited")
    limited.up()
    chat(host, PORT, "echo kept > note")
    return limited


def unit(host, name):
    return host.run(f"systemctl show --value -p {name} {UNIT}").stdout.strip()


def assert_fails_visibly(host):
    host.run(f"timeout 30 sh -c 'until systemctl --failed | grep -q {UNIT}; do sleep 0.1; done'")
    assert unit(host, "MainPID") == "0"


def containers(host, stack):
    return host.run(
        f"{stack.policy}/enter {stack.policy}/docker list-sandboxes", user=stack.account
    ).stdout.split()


@pytest.mark.tidy
def test_limits_that_a_rootless_engine_would_ignore_are_refused(limited, host):
    """Where the lab's machine has cgroup v2, they are delegated and proven."""
    if host.run("stat -fc %T /sys/fs/cgroup").stdout.strip() == "cgroup2fs":
        assert "docker.limits" in {check["id"] for check in limited.with_limits["checks"]}
    else:
        assert "limits.memory" in limited.with_limits["error"]
        assert unit(host, "ActiveState") == "inactive"


@pytest.mark.tidy
def test_a_chat_turn_runs_its_command_in_the_sandbox(stack, host):
    answer = chat(host, PORT, WHERE)
    assert "/.dockerenv" in answer
    assert "/srv/marker" not in answer
    assert host.run("systemctl is-active docker.service", check=False).stdout == "inactive\n"
    assert stack.changed_by_up() == set()


@pytest.mark.tidy
def test_verify_and_run_leave_a_busy_gateway_alone(stack, host):
    chat(host, PORT, "true")
    before = (
        containers(host, stack),
        unit(host, "MainPID"),
        host.run(f"ls {stack.home}/sandboxes/docker").stdout,
    )
    waiting = "touch /tmp/mine; for i in $(seq 170); do test -e go && break; sleep 1; done; ls /tmp/mine go"
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat, host, PORT, waiting)
        assert {check["status"] for check in stack.verify().values()} == {"passed"}
        assert not turn.done()
        stack.run("test ! -e /tmp/mine && touch go")
        assert r"/tmp/mine\ngo" in turn.result()
    assert (
        containers(host, stack),
        unit(host, "MainPID"),
        host.run(f"ls {stack.home}/sandboxes/docker").stdout,
    ) == before
    assert host.run("ls -A /home/clients/bot*").stdout.split() == ["go", "note"]


@pytest.mark.tidy
def test_ctrl_c_ends_verify_and_its_container(stack, host):
    project, before = stack.project, containers(host, stack)
    options = {"cwd": project.root, "env": project.environment, "text": True, "process_group": 0}
    with subprocess.Popen([COMMAND, "verify", "bot"], stdout=-1, stderr=-1, **options) as run:
        assert any("Commands cannot read the Hermes home" in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGINT)
        said = "".join(run.communicate())
    assert (run.returncode, "The proof ended early" in said, "Traceback" in said) == (1, True, False), said
    assert containers(host, stack) == before


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_up_closes_the_engines_socket_again(stack, host):
    info = f"docker -H unix:///run/user/$(id -u {stack.account})/docker.sock info"
    host.run(f"cd /run/user/$(id -u {stack.account}); chmod 755 .; chmod 666 docker.sock")
    host.run(info, user="admin")
    assert "docker.sock" in " ".join(stack.up()["drift"])
    assert "permission denied" in host.run(f"! {info} 2>&1", user="admin").stdout


@pytest.fixture(scope="module")
def halted(stack, host):
    """The gateway was stopped, and started again on an emptied config.yaml. Returns its state in between."""
    host.run(f"systemctl stop {UNIT}")
    state = unit(host, "ActiveState")
    by_hand(host, stack, f": > {stack.home}/config.yaml; systemctl start {UNIT}")
    return state


@pytest.mark.tidy
def test_it_stops_cleanly_and_starts_only_on_proven_files(stack, host, halted):
    assert halted == "inactive"
    assert_fails_visibly(host)
    assert {"config.yaml", "the gateway"} <= set(stack.drift(expect=3)["drift"])


def test_a_failed_proof_starts_nothing(stack, host, halted):
    host.run("mkdir /etc/hermes; echo TERMINAL_ENV=local > /etc/hermes/.env")
    error = stack.up(expect=1)["error"]
    host.run(f"rm -r /etc/hermes; systemctl start {UNIT}")
    assert "is NOT proven." in error
    assert "The gateway is stopped, and stays so until a proof passes." in error
    assert_fails_visibly(host)


@pytest.fixture(scope="module")
def on_podman(stack, halted):
    stack.change(docker={"runtime": "podman"})
    return stack.up()


@pytest.mark.tidy
def test_the_same_stack_runs_on_podman(stack, host, on_podman):
    assert {check["id"]: check["status"] for check in on_podman["checks"]}["hermes.wall"] == "passed"
    answer = chat(host, PORT, f"{WHERE}; cat note")
    assert r"/run/.containerenv\nkept" in answer
    assert host.run("pgrep dockerd", check=False).stdout == ""
    assert stack.changed_by_up() == set()


@pytest.mark.tidy
def test_a_changed_secret_restarts_it(stack, host, on_podman):
    before = unit(host, "MainPID")
    stack.set_secret("OTHER_TOKEN", "new")
    assert stack.changed_by_up() == {"Generation"}
    assert unit(host, "MainPID") not in (before, "0")


@pytest.mark.tidy
def test_it_is_back_after_a_restart_of_the_host(stack, host, on_podman):
    host.reboot()
    deadline = time.monotonic() + 90
    while (
        host.run(f"curl -sf 127.0.0.1:{PORT}/health", check=False).returncode and time.monotonic() < deadline
    ):
        time.sleep(0.5)
    assert r"/run/.containerenv\nkept" in chat(host, PORT, f"{WHERE}; cat note")


def test_destroy_leaves_nothing_running(stack, host, on_podman):
    stack.destroy()
    assert unit(host, "LoadState") == "not-found"
    assert host.run(f"pgrep -u {stack.account}; ls /var/lib/systemd/linger", check=False).stdout == ""
    assert host.run(f"ls {stack.data}").stdout.split() == ["account", "hermes", "tmp"]
