"""The lab's own promises: hosts boot, answer over ssh, differ from each other and have no way out."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.lab import CONTROLLER_ADDRESS, CommandError, Host, start_host
from tests.lab.shell import run

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def host() -> Iterator[Host]:
    with start_host() as started:
        yield started


@pytest.mark.tidy
def test_boots_with_no_failed_unit(host: Host) -> None:
    assert host.run("systemctl --failed --no-legend").stdout == ""


@pytest.mark.tidy
def test_plain_ssh_logs_in_as_an_administrator(host: Host) -> None:
    assert run("ssh", host.name, "whoami; sudo --non-interactive whoami").split() == ["admin", "root"]
    assert "stricthostkeychecking true" in run("ssh", "-G", host.name)
    assert host.host_key in run("ssh-keyscan", "-t", "ed25519", host.address)


@pytest.mark.tidy
def test_every_route_ends_in_the_lab(host: Host) -> None:
    for routes in (run("ip", "route"), host.run("ip route").stdout):
        assert [line.split()[0] for line in routes.splitlines()] == ["10.77.0.0/16"]
    for routes in (run("ip", "-6", "route"), host.run("ip -6 route").stdout):
        assert {line.split()[0] for line in routes.splitlines()} <= {"fe80::/64", "::1"}
    assert host.run("echo $SSH_CLIENT").stdout.split()[0] == CONTROLLER_ADDRESS


@pytest.mark.tidy
def test_run_takes_a_user_and_input(host: Host) -> None:
    assert host.run("whoami; pwd; cat", user="admin", stdin="it's").stdout == "admin\n/home/admin\nit's"


@pytest.mark.tidy
def test_a_failed_command_shows_its_errors(host: Host) -> None:
    assert host.run("exit 3", check=False).returncode == 3
    with pytest.raises(CommandError, match="No such file"):
        host.run("cat /missing")


@pytest.mark.tidy
def test_the_machines_sysctls_are_read_only(host: Host) -> None:
    assert host.run("test -w /proc/sys/vm/swappiness", check=False).returncode == 1
    assert host.run("test -w /proc/sys/net/ipv4/ip_forward", check=False).returncode == 0


def test_packages_install_without_a_network(host: Host) -> None:
    assert host.run("command -v bwrap", check=False).returncode == 1
    host.run("apt-get update && apt-get install --yes bubblewrap")
    sandboxed = host.run("bwrap --unshare-all --ro-bind / / --proc /proc sh -c 'echo $$'", user="admin")
    assert sandboxed.stdout == "2\n"


def test_a_second_host_is_separate_reachable_and_then_gone(host: Host) -> None:
    host.run("touch /usr/marker /etc/marker")
    with start_host() as other:
        assert other.host_key != host.host_key
        assert other.run("cat /etc/machine-id").stdout != host.run("cat /etc/machine-id").stdout
        assert other.run("test -e /usr/marker -o -e /etc/marker", check=False).returncode == 1
        assert other.host_key in host.run(f"ssh-keyscan -t ed25519 {other.address}").stdout
    assert subprocess.run(["pgrep", "-f", f"machine={other.name} "], check=False).returncode == 1
    assert not (other.key_file.parent / "disk").exists()
    assert not Path(f"/etc/ssh/ssh_config.d/{other.name}.conf").exists()


def test_a_snapshot_brings_back_files_seals_and_what_runs_at_boot(host: Host) -> None:
    home = "/var/lib/hermes-stacks/acme/hermes"
    host.run(f"mkdir -p {home}; echo 1 | tee {home}/.env /usr/marker; rm /usr/bin/tac")
    seal = "import fcntl, sys; fcntl.ioctl(open(sys.argv[1]), 0x40086602, (0x80010).to_bytes(8, 'little'))"
    host.run(f'python3 -c "{seal}" {home}/.env')
    host.at_boot("echo 1 > /run/marker")
    restore = host.snapshot()
    host.run("echo 2 | tee /usr/marker /run/marker /etc/later; rm /usr/bin/nl")
    restore()
    assert host.run(f"cat {home}/.env /usr/marker /run/marker").stdout == "1\n1\n1\n"
    host.run(f"test -e /usr/bin/nl -a ! -e /usr/bin/tac -a ! -e /etc/later && ! rm {home}/.env")
