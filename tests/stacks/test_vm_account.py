"""What only a kernel of its own shows: cgroup v2 and a reboot."""

import json
import shlex
import time

import pytest

from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_vm
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET
from tests.support.seals import by_hand

pytestmark = pytest.mark.vm

API_PORT = 8650
GATEWAY = "hermes-stacks-dock.service"
SLICE = "user-$(id -u $account).slice"
SABOTAGE = [
    Sabotage(
        "account.limits",
        "a limit lifted in the kernel",
        f"echo max > /sys/fs/cgroup/user.slice/{SLICE}/pids.max",
        f"echo 150 > /sys/fs/cgroup/user.slice/{SLICE}/pids.max",
        finding="pids.max",
    )
]
FORK = """
import os, signal
children = []
try:
    while len(children) < 300:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for child in children:
    os.kill(child, signal.SIGKILL)
print(len(children))
"""


@pytest.fixture(scope="module")
def host():
    with start_vm() as started:
        started.run(f"echo '{CONTROLLER_ADDRESS} allowed.test' >> /etc/hosts; systemctl enable nftables")
        yield started


def passed(result):
    return {check["id"] for check in result["checks"] if check["status"] == "passed"}


@pytest.fixture(scope="module")
def pod(shared_project, host):
    """Without Hermes, which is slow to start here."""
    limits = {"cpus": 1.5, "memory": "384MiB", "processes": 150, "disk": "512MiB"}
    values = {"host": host.name, "backend": "docker", "docker": {"runtime": "podman"}}
    values |= {"image": {"archive": str(sandbox_archive())}, "limits": {"memory": "128MiB", "processes": 64}}
    stack = shared_project.stack("pod", values | {"account": {"limits": limits}})
    stack.result = stack.up()
    entered(host, stack, "sh", "-c", f"echo kept > {stack.workspace}/note")
    return stack


@pytest.fixture(scope="module")
def grown(pod, host):
    """The disk has been doubled. Returns the error of a file that did not fit before."""
    refusal = fill(host, pod, 450).stderr  # the image takes its share
    folders = json.dumps(json.loads(host.run(f"cat {pod.data}/disk.json").stdout)["folders"])
    host.run(
        shlex.join(["python3", f"{pod.policy}/disk.py", pod.account, pod.data, "apply", "1024", folders])
    )
    return refusal


@pytest.fixture(scope="module")
def dock(shared_project, host, grown):
    values = lab_values(host, backend="docker", image={"archive": str(sandbox_archive())}, model=MODEL)
    values["account"] = {"isolated": True, "egress": {"allow": ["allowed.test"]}}
    values["account"]["limits"] = {"memory": "2GiB", "disk": "1GiB"}
    values["private_networks"] = [CONTROLLER_ADDRESS]
    values["gateway"] = {"api": {"port": API_PORT}}
    values["settings"] = QUIET
    stack = shared_project.stack("dock", values, {"API_SERVER_KEY": API_KEY})
    stack.result = stack.up()
    return stack


def entered(host, stack, *command):
    return host.run(
        shlex.join([f"{stack.policy}/enter", "--outside", *command]), user=stack.account, check=False
    )


def fill(host, stack, mebibytes):
    return entered(host, stack, "fallocate", "-l", f"{mebibytes}M", f"{stack.workspace}/big")


@pytest.mark.tidy
def test_podman_and_its_account_are_limited(pod):
    assert passed(pod.result) >= {"docker.limits", "account.limits", "account.disk"}


@pytest.mark.tidy
def test_the_slice_holds_what_enter_starts(pod, host):
    assert 100 < int(entered(host, pod, "python3", "-c", FORK).stdout) < 150
    assert entered(host, pod, "python3", "-c", "b'x' * 2**26").returncode == 0
    assert entered(host, pod, "python3", "-c", "b'x' * 2**29").returncode != 0
    group = f"/sys/fs/cgroup/user.slice/user-$(id -u {pod.account}).slice"
    host.run(f"grep -q '^oom_kill [1-9]' {group}/memory.events")


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(pod, host, sabotage):
    sabotage.assert_caught(pod, host)


@pytest.mark.tidy
def test_the_disk_holds_and_grows(pod, host, grown):
    assert "No space left" in grown
    assert fill(host, pod, 450).returncode == 0


@pytest.mark.tidy
def test_rootless_docker_and_its_gateway_are_limited(dock, host):
    assert passed(dock.result) >= {"docker.limits", "account.limits", "account.egress", "account.api"}
    groups = host.run(
        f"for p in $(pgrep -u {dock.account} -f 'dockerd|gateway'); do cat /proc/$p/cgroup; done"
    )
    own = f"/user-{host.run(f'id -u {dock.account}').stdout.strip()}.slice/"
    assert {own in line for line in groups.stdout.splitlines()} == {True}


@pytest.mark.tidy
def test_all_is_back_after_a_reboot(pod, dock, host):
    host.reboot()
    assert host.run(f"cat {pod.workspace}/note").stdout == "kept\n"
    assert "No space left" in fill(host, pod, 1024).stderr
    host.run(f"rm {pod.workspace}/big")
    pod.verify("--only=docker.limits")  # now beside an isolated neighbour, which hides processes
    deadline = time.monotonic() + 900
    while host.run(f"curl -sf 127.0.0.1:{API_PORT}/health", check=False).returncode:
        assert time.monotonic() < deadline, host.run(f"journalctl -b -n 30 -u {GATEWAY}").stdout
        time.sleep(3)
    only = [
        f"--only=account.{name}"
        for name in ["limits", "disk", "egress", "proxy", "ports", "api", "processes"]
    ]
    assert len(dock.verify(*only, "--only=gateway.running")) == len(only) + 1


def test_a_gateway_whose_files_were_changed_does_not_start(dock, host):
    by_hand(host, dock, f"echo TERMINAL_ENV=local >> {dock.home}/.env; systemctl restart {GATEWAY}")
    host.run(f"timeout 60 sh -c 'until systemctl is-failed {GATEWAY}; do sleep 1; done'")
    host.run(f"journalctl -b -u {GATEWAY} | grep -q '.env: FAILED'")
