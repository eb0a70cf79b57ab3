"""The product as a newcomer gets it: cloned or installed on a bare machine, by a user who is not root."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.lab import start_host
from tests.lab.wheels import own_wheelhouse
from tests.support.project import checked

pytestmark = pytest.mark.lab

ROOT = Path(__file__).parents[2]
SHELL = """set -e
export PATH=$PATH:/mnt/pulumi:/mnt/tools PIP_FIND_LINKS=/mnt/wheels UV_FIND_LINKS=/mnt/wheels UV_OFFLINE=1
"""
COMMIT_A_COPY = """set -e
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -xC "$0"
cd "$0"; git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm all
chown -R 1000 .
"""
HOLD_APTS_LOCK = """
import fcntl, time
lock = open('/var/lib/dpkg/lock-frontend', 'w')
fcntl.lockf(lock, fcntl.LOCK_EX)
time.sleep(15)
"""
HOME = "/home/admin/.hermes/profiles/dev"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """It is lent the engine and the wheels, which a machine with a network would download."""
    origin = tmp_path_factory.mktemp("origin")
    origin.chmod(0o755)
    subprocess.run(["sh", "-c", COMMIT_A_COPY, origin], cwd=ROOT, check=True)
    lent = {"/mnt/origin": origin, "/mnt/wheels": own_wheelhouse(), "/mnt/tools/uv": Path(shutil.which("uv"))}
    with start_host(lend=lent | {"/mnt/pulumi": Path(shutil.which("pulumi")).parent}) as started:
        started.run("apt-get -qq update; apt-get -qq install git; rm /home/admin/.[bp]*")
        yield started


def admin(host, script, expect=0):
    return checked(host.run(SHELL + script, user="admin", check=False), expect)


def test_a_home_that_is_not_ours_is_left_alone(host):
    admin(host, f"git clone -q /mnt/origin clone; mkdir -p {HOME}; echo mine > {HOME}/config.yaml")
    assert "did not write" in admin(host, "cd clone; ./hermes-stacks up --yes", expect=1).text
    assert admin(host, f"cat {HOME}/*; rm -r .hermes").stdout == "mine\n"


def test_without_root_what_is_missing_is_listed(host):
    stack = "config: {hermes:backend: bubblewrap, hermes:host: {address: local, sudo: false}}"
    script = f"cd clone; echo '{stack}' > stacks/Pulumi.plain.yaml; ./hermes-stacks up plain --yes"
    assert "- bubblewrap 0.9 or later: bubblewrap" in admin(host, script, expect=1).text
    admin(host, "cd clone; ./hermes-stacks destroy plain --yes; rm stacks/Pulumi.plain.yaml")


def test_dev_comes_up_in_a_fresh_clone_even_while_apt_is_busy(host):
    assert host.run("command -v bwrap", check=False).returncode == 1
    host.run(f'systemd-run python3 -c "{HOLD_APTS_LOCK}"')
    output = admin(host, "cd clone; ./hermes-stacks up --yes").stdout
    rows = {
        line[13:].split()[0]: line[:11].strip()
        for line in output.splitlines()
        if line.startswith(("passed", "not ch"))
    }
    assert rows["sandbox.home"] == rows["bubblewrap.limits"] == "passed"
    assert rows["hermes.plugin"] == rows["sandbox.backend"] == "not checked"
    assert "Next:" in output
    assert host.run("find /home/admin ! -user admin").stdout == ""
    assert "unchanged" in admin(host, "cd clone; ./hermes-stacks up --yes").stdout


def test_the_roles_work_from_a_plain_playbook(host):
    play = "[{hosts: localhost, become: true, roles: [hermes_account, hermes_bubblewrap]}]"
    variables = {"hermes_account_name": "solo", "hermes_bubblewrap_account": "solo"}
    variables |= {"hermes_account_data": "/srv/solo", "hermes_account_policy": "/etc/solo"}
    variables["ansible_python_interpreter"] = "/usr/bin/python3"
    run = f"ANSIBLE_ROLES_PATH=roles .venv/bin/ansible-playbook -e '{json.dumps(variables)}' ~/play.yml"
    admin(host, f"cd clone; export LC_ALL=C.UTF-8; echo '{play}' > ~/play.yml; {run}")
    assert host.run("stat -c %U /srv/solo/account").stdout == "solo\n"


@pytest.mark.parametrize(
    ("name", "source"),
    [("wheel", "clone/dist/*.whl"), pytest.param("git", "git+file:///mnt/origin", marks=pytest.mark.long)],
)
def test_an_installed_package_does_the_main_job(host, name, source):
    if name == "wheel":
        admin(host, "cd clone; uv build -q --python /usr/bin/python3")  # the wheel comes from the sdist
    admin(
        host,
        f"uv venv -q --seed --python /usr/bin/python3 {name}; uv pip install -q --python {name} {source}",
    )
    command = (
        f"export HOME=/home/admin/{name}-home; mkdir $HOME; cd $HOME; /home/admin/{name}/bin/hermes-stacks"
    )
    tool = command.rpartition(" ")[2]
    output = admin(
        host, f"{command} init ops; cd ops; {tool} up --yes; {tool} new acme --from client; {tool} check"
    ).stdout
    assert "dev is up" in output
    assert "2 ok" in output
