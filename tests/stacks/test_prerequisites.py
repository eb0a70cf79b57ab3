"""The roles that install things, each by itself on a live host."""

import shlex

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.lab import SANDBOX_IMAGE, sandbox_archive, start_host
from tests.lab.conda import MIRROR

pytestmark = pytest.mark.lab

ACL = {"name": "getfacl", "test": "command -v getfacl", "Debian": ["acl"]}
HOLD_LOCK = (
    "import fcntl, time; fcntl.lockf(f := open('/var/lib/dpkg/lock-frontend', 'w'), 2); time.sleep(600)"
)
DOCKER_CE_CLIENT = """
mkdir -p ce/DEBIAN
printf '%s\\n' 'Package: docker-ce-cli' 'Version: 28' 'Architecture: all' 'Maintainer: lab' \\
    'Description: lab' 'Conflicts: docker.io, docker-cli' > ce/DEBIAN/control
dpkg-deb --build ce && dpkg --install ce.deb
"""


def play(host, *steps, root=True, progress=lambda task: None):
    site = StackHost(Host(address=host.name), "agent" if root else None, "/unused", "project/stack")
    return run_steps(site, steps, "/usr/bin/python3", progress, root=root)


def packages(*needs, **variables):
    return Step("hermes_packages", {"needs": list(needs), **variables})


@pytest.fixture(scope="module")
def host():
    with start_host("like-ubuntu-26.04") as started:
        started.run("ufw disable")
        yield started


def test_apt_is_waited_for_by_name(host):
    host.run(f"systemd-run --unit=upgrade python3 -c {shlex.quote(HOLD_LOCK)}")
    holder = f"python3 (process {host.run('systemctl show --value -p MainPID upgrade').stdout.strip()})"
    with pytest.raises(StackError, match="apt is still in use by") as refusal:
        play(host, packages(ACL, lock_seconds=3))
    assert holder in str(refusal.value)

    def finish_once_announced(task):
        if holder in task:
            host.run("systemctl stop upgrade")

    play(host, packages(ACL, lock_seconds=60), progress=finish_once_announced)
    host.run(ACL["test"])


def test_a_package_that_does_not_help_shows_the_hint(host):
    with pytest.raises(StackError, match=r"still missing(.|\n)*tool \(not in acl\): its maker's package"):
        play(
            host,
            packages({"name": "tool", "test": "false", "Debian": ["acl"], "hint": "its maker's package"}),
        )


def test_no_package_of_docker_ce_is_removed(host):
    host.run(DOCKER_CE_CLIENT)
    with pytest.raises(StackError, match=r"would remove docker-ce-cli(.|\n)*Docker's own repository"):
        play(host, Step("hermes_docker", {}))
    assert "ok installed" in host.run("dpkg --status docker-ce-cli").stdout


def test_a_python_comes_without_root_and_only_as_pinned(host):
    prefix = "/home/admin/my hermes"
    install = Step("hermes_pypi", {"version": "0.19.0", "prefix": prefix})
    with pytest.raises(StackError, match="python3-venv"):
        play(host, install, root=False)
    host.run("apt-get update && apt-get install --yes python3-venv")

    spoil = f"cp -r {MIRROR} mirror; for file in mirror/*/*/bzip2-*; do echo >> $file; done"
    host.run(f"{spoil}; echo 'channel_alias: file:///home/admin/mirror' > .condarc", user="admin")
    with pytest.raises(StackError, match=r"this host has 3\.14(.|\n)*bzip2.* not the file that was pinned"):
        play(host, install, root=False)

    # What the failure left is in the way, so this is built beside it and moved, as in a repair.
    host.run("rm .condarc", user="admin")
    play(host, install, root=False)
    assert host.run(f"grep -rl '/_y hermes' '{prefix}'; ls -d /home/admin/?y*").stdout == f"{prefix}\n"
    assert "Python: 3.13" in host.run(f"'{prefix}/bin/hermes' --version", user="admin").stdout
    assert host.run(f"find '{prefix}' ! -user admin").stdout == ""
    assert play(host, install, root=False).changed == []


def test_a_daemon_that_the_distributions_script_ran_keeps_its_images():
    own = {"account": "agent"}
    steps = Step("hermes_session", own), Step("hermes_docker_rootless", own | {"engine": "/srv/engine"})
    docker = "docker --host unix://$XDG_RUNTIME_DIR/docker.sock"
    released = (
        "/usr/share/docker.io/contrib/dockerd-rootless.sh --config-file /etc/systemd/user/docker-agent.json"
    )
    with start_host(prepared=True, lend={"/mnt/sandbox.tar": sandbox_archive()}) as host:
        host.run("useradd --create-home agent")
        play(host, *steps)
        host.run("systemctl --user stop docker-agent", user="agent")
        unit = "/etc/systemd/user/docker-agent.service"
        host.run("find /srv/engine -mindepth 1 -delete")
        host.run(f"sed -i '/^ExecStart=/,/--config-file/c ExecStart={released}' {unit}")
        host.run("systemctl --user daemon-reload && systemctl --user start docker-agent", user="agent")
        host.run(f"{docker} load < /mnt/sandbox.tar", user="agent")
        host.run("pgrep -f dockerd-rootless[.]sh")

        play(host, *steps)
        assert host.run("pgrep -f dockerd-rootless[.]sh", check=False).stdout == ""
        assert host.run(f"{docker} run --rm {SANDBOX_IMAGE} echo kept", user="agent").stdout == "kept\n"
