"""The oldest and the newest Podman that Debian has, on hosts that start with nothing."""

import pytest

from tests.lab import start_host
from tests.lab.registry import LOGIN, start_registry
from tests.stacks.test_images import build_from
from tests.stacks.test_resolvers import assert_closed
from tests.support.agent import wait_until

pytestmark = pytest.mark.lab


def podman_stack(project, host, registry, **account):
    registry.introduce_to(host)
    values = {
        "host": host.name,
        "backend": "docker",
        "docker": {"runtime": "podman"},
        "image": build_from(project, "own", registry),
        "limits": "unlimited",
        "account": {"mode": "dedicated", **account},
    }
    return project.stack("acme", values, LOGIN)


def pretend_to_be(host, version):
    """The real Podman, but for its answer to --version."""
    script = f'#!/bin/sh\n[ "$1" = --version ] || exec /usr/bin/podman "$@"\necho podman version {version}\n'
    host.run("install /dev/stdin /usr/local/bin/podman", stdin=script)


def start_sandbox(host, stack):
    guard = f"{stack.policy}/enter {stack.policy}/docker"
    host.run(f"{guard} run -d --init $(cat {stack.policy}/image-id) sleep infinity", user=stack.account)


def assert_sandboxes_are_removed(host, stack):
    sleeper = f"pgrep -x sleep -u {stack.account}"
    wait_until(host, sleeper, 30)  # the container's init starts it a moment after `run` has returned
    host.run(f"runuser -u {stack.account} -- {stack.policy}/enter --reset")
    assert host.run(sleeper, check=False).stdout == ""


def test_podman_3_works_and_an_older_one_is_refused(project):
    with start_registry() as registry, start_host("old") as host:
        stack = podman_stack(project, host, registry)
        pretend_to_be(host, "2.2.1")
        assert "Podman 2.2.1 is too old" in stack.up(expect=1)["error"]
        host.run("rm /usr/local/bin/podman")
        stack.up()
        assert host.run("podman --version").stdout.startswith("podman version 3.")
        start_sandbox(host, stack)
        assert_sandboxes_are_removed(host, stack)


def test_podman_5_builds_without_pasta_behind_a_closed_resolver(project):
    with start_registry() as registry, start_host("like-ubuntu-26.04") as host:
        # Podman has a limit of its own, and on some machines the lab's cgroup v2 has no controllers.
        conf = "/etc/containers/containers.conf.d/lab.conf"
        host.run(f"install -D -m 644 /dev/stdin {conf}", stdin="[containers]\npids_limit = 0\n")
        stack = podman_stack(project, host, registry, egress={"allow": []})
        passed = {check["id"] for check in stack.up()["checks"] if check["status"] == "passed"}
        assert passed >= {"account.egress", "account.sandbox_proxy"}
        host.run("podman --version | grep -q ' 5\\.' && ! command -v pasta")
        start_sandbox(host, stack)
        assert_sandboxes_are_removed(host, stack)
        # This systemd makes the resolver's sockets itself.
        host.run("systemctl restart systemd-resolved systemd-resolved-varlink.socket")
        assert_closed(host, stack)
