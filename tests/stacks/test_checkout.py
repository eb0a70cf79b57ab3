"""The other ways in which a newcomer meets the product: without root or user namespaces, or as a package."""

import json
import re
import shlex

import pytest

from tests.lab import sandbox_archive
from tests.support.checkout import newcomer

pytestmark = pytest.mark.lab

HOME = "/home/admin/.local/state/hermes-stacks/dev/hermes"


@pytest.fixture(scope="module")
def admin():
    with newcomer("admin", {"/mnt/sandbox.tar": sandbox_archive()}) as person:
        person.run("./hermes-stacks --version")  # which installs it
        yield person


def advised_command(error):
    [command] = re.findall(r"^  (\./hermes-stacks .*)", error, re.MULTILINE)
    return command


def test_a_home_that_is_not_ours_is_left_alone(admin):
    admin.run(f"mkdir -p {HOME}; echo mine > {HOME}/config.yaml")
    error = admin.run("./hermes-stacks up --yes", expect=1).text
    assert "did not write" in error
    assert "NO SANDBOX" not in error
    assert admin.run(f"cat {HOME}/*").stdout == "mine\n"


def test_without_root_what_is_missing_is_listed(admin):
    stack = "config: {hermes:backend: bubblewrap, hermes:host: {address: local, sudo: false}}"
    script = f"echo '{stack}' > stacks/Pulumi.plain.yaml; ./hermes-stacks up plain --yes"
    assert "- bubblewrap 0.4 or later: bubblewrap" in admin.run(script, expect=1).text
    admin.run("./hermes-stacks destroy plain --yes")


def test_the_roles_work_from_a_plain_playbook(admin):
    play = "[{hosts: localhost, become: true, roles: [hermes_account, hermes_bubblewrap]}]"
    variables = {"hermes_account_name": "solo", "hermes_bubblewrap_account": "solo"}
    variables |= {"hermes_account_data": "/srv/solo", "hermes_account_policy": "/etc/solo"}
    variables["ansible_python_interpreter"] = "/usr/bin/python3"
    run = f"ANSIBLE_ROLES_PATH=roles .venv/bin/ansible-playbook -e '{json.dumps(variables)}' ~/play.yml"
    admin.run(f"export LC_ALL=C.UTF-8; echo '{play}' > ~/play.yml; {run}")
    assert admin.host.run("stat -c %U /srv/solo/account").stdout == "solo\n"


def without_user_namespaces(admin, script, expect=0):
    """As in a container, whose seccomp filter forbids them."""
    unit = 'sudo systemd-run -q --pipe --same-dir --uid=admin -p RestrictNamespaces=yes -E PATH="$PATH"'
    return admin.run(f"{unit} bash -c {shlex.quote(script)}", expect)


@pytest.fixture(scope="module")
def unsandboxed(admin):
    """The advice has been followed, so the host has Hermes. Returns the error, and that command's output."""
    error = without_user_namespaces(admin, "./hermes-stacks up dev --yes", expect=1).text
    return error, without_user_namespaces(admin, advised_command(error)).stdout


@pytest.mark.tidy
def test_without_user_namespaces_the_advised_command_works(unsandboxed):
    error, output = unsandboxed
    assert "a container around this host" in error
    assert re.search(r"unsandboxed is up .* All \d+ checks passed", output)
    assert "NO SANDBOX" in output


@pytest.mark.tidy
@pytest.mark.parametrize(("name", "source"), [("wheel", "dist/*.whl"), ("git", "git+file:///mnt/origin")])
def test_an_installed_package_does_the_main_job(admin, unsandboxed, name, source):
    if name == "wheel":
        admin.run("uv build -q --python /usr/bin/python3")  # the wheel comes from the sdist
    admin.run(
        f"uv venv -q --seed --python /usr/bin/python3 ~/{name}; uv pip install -q --python ~/{name} {source}"
    )
    tool = f"/home/admin/{name}/bin/hermes-stacks"
    output = admin.run(
        f"cd; {tool} init {name}-ops; cd {name}-ops; mv stacks/Pulumi.dev.yaml stacks/Pulumi.{name}.yaml;"
        f"{tool} up {name} --yes; {tool} new acme --from client; {tool} check"
    ).stdout
    assert re.search(rf"{name} is up .* All \d+ checks passed", output)
    assert f"{tool} chat {name}" in output
    assert "2 ok" in output


def test_with_a_docker_at_hand_the_advised_command_uses_it(admin, unsandboxed):
    admin.host.run(
        "apt-get -qq install --no-install-recommends docker.io docker-cli nftables; gpasswd -a admin docker;"
        "docker load -qi /mnt/sandbox.tar; docker tag hermes-lab/sandbox:1 python:3.12-slim"
    )
    error = without_user_namespaces(admin, "./hermes-stacks up dev --yes", expect=1).text
    output = without_user_namespaces(admin, advised_command(error)).stdout
    assert re.search(r"desktop is up .* All \d+ checks passed", output)
    admin.run("test ! -e ~/.hermes/profiles/desktop")
