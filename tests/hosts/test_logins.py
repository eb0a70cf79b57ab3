"""What `ssh HOST` reaches, we reach: each kind of login, against a real sshd."""

import io
import json
import os
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.fabric_session import SharedConnection, result_of
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.lab import start_host

pytestmark = [pytest.mark.lab, pytest.mark.tidy]

SSHD = """TrustedUserCAKeys /etc/ssh/authority.pub
HostCertificate /etc/ssh/host-cert.pub
PasswordAuthentication yes
Match User narrow
    MaxSessions 2
Match User shut
    ForceCommand echo Please log in as admin; exit 142
"""
USERS = """set -e
for user in narrow guest shut; do
    useradd -m -s /bin/bash $user; cp -r ~admin/.ssh /home/$user; chown -R $user /home/$user
done
echo guest:lab-password | chpasswd
"""


def shell(script, folder, **environment):
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | environment, check=True)


@pytest.fixture(scope="module")
def keys():
    """In a folder whose path is short enough for sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        shell(
            """for key in authority signed stranger; do ssh-keygen -q -t ed25519 -N '' -C '' -f $key; done
            ssh-keygen -q -t ed25519 -N passphrase -f locked
            ssh-keygen -q -s authority -I admin -n admin signed.pub; mv signed-cert.pub certificate
            printf '#!/bin/sh\necho $ANSWER' > askpass; chmod +x askpass
            echo "@cert-authority * $(cat authority.pub)" > authorities""",
            folder,
        )
        yield Path(folder)


@pytest.fixture(scope="module")
def host(keys):
    with start_host() as started:
        (keys / "host.pub").write_text(started.host_key)
        shell(f"ssh-keygen -q -s authority -h -I host -n {started.address} host.pub", keys)
        for name in ("authority.pub", "host-cert.pub"):
            started.run(f"cat > /etc/ssh/{name}", stdin=(keys / name).read_text())
        started.run(USERS)
        started.run("cat >> .ssh/authorized_keys", user="admin", stdin=(keys / "locked.pub").read_text())
        started.run("cat > /etc/ssh/sshd_config.d/00.conf; systemctl restart ssh", stdin=SSHD)
        started.run("echo 'echo Hello; printf there; printf password >&2' > .bashrc", user="admin")
        yield started


@pytest.fixture
def login(host, keys):
    """Makes an alias whose first lines win over those that reach the host plainly."""

    def make(*lines, key=host.key_file, **stack_keys):
        alias = f"alias-{uuid.uuid4().hex}"
        plain = [f"HostName {host.address}", "User admin", f"IdentityFile {key}", f"SetEnv ALIAS={alias}"]
        plain.append(f"UserKnownHostsFile {host.key_file.with_name('known_hosts')}")
        draft = Path(os.environ["HERMES_LAB"], alias)
        draft.write_text("\n".join([f"Host {alias}", *lines, *plain, ""]))
        draft.rename(draft.parent / f"ssh_config.d/{alias}.conf")
        return Host(address=alias, **stack_keys)

    return make


@pytest.fixture
def play(tmp_path):
    (tasks := tmp_path / "role/tasks").mkdir(parents=True)
    (tasks / "main.yml").write_text(json.dumps([{"name": "Look", "ansible.builtin.command": "id"}]))

    def run(place):
        site = StackHost(place, None, "/nonexistent", "project/stack")
        return run_steps(site, [Step(str(tasks.parent), {})], "/usr/bin/python3", print, root=False).changed

    return run


def whoami(place):
    result = connection.run(place, ["id", "-un"])
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def logins(host, user):
    return host.run("journalctl --sync; journalctl -u ssh").stdout.count(f"Accepted publickey for {user} ")


def test_a_key_with_a_passphrase_in_an_agent_that_only_ssh_config_names(login, keys, monkeypatch, play):
    monkeypatch.setenv("VAULT", str(keys))
    with pytest.raises(StackError, match="refused the login admin"):
        whoami(login(key=keys / "locked"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", keys / "my agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            asking = {"SSH_ASKPASS": str(keys / "askpass"), "SSH_ASKPASS_REQUIRE": "force"}
            shell("ssh-add -q locked", keys, SSH_AUTH_SOCK="my agent", ANSWER="passphrase", **asking)
            place = login(f'IdentityAgent "{keys}/my agent"', "ForwardAgent yes", key=keys / "locked")
            assert connection.run(place, ["sh", "-c", "echo $USER $SSH_AUTH_SOCK"]).stdout == "admin\n"
            assert play(place) == ["Look"]
        finally:
            agent.terminate()


def test_certificates_for_the_login_and_the_host(login, keys):
    lines = [f"CertificateFile {keys}/certificate", f"UserKnownHostsFile {keys}/authorities"]
    assert whoami(login(*lines, key=keys / "signed")) == "admin\n"


def test_a_jump_host_and_a_proxy_that_needs_our_environment(login, host, monkeypatch):
    monkeypatch.setenv("WAY", host.name)
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "a passphrase")
    proxy = "ProxyCommand sh -c 'test -z \"$PULUMI_CONFIG_PASSPHRASE\" && exec ssh -W %h:%p $WAY'"
    assert whoami(login(f"ProxyJump {host.name}")) == whoami(login(proxy)) == "admin\n"


def test_an_unknown_or_changed_key_is_refused_whatever_ssh_config_says(login, host, keys):
    stranger, lax = (keys / "stranger.pub").read_text().strip(), "StrictHostKeyChecking no"
    (keys / "outdated").write_text(f"{host.address} {stranger}\n")
    before = logins(host, "admin")
    with pytest.raises(StackError, match="is not known"):
        whoami(login(lax, "UserKnownHostsFile /dev/null"))
    with pytest.raises(StackError, match="is not the one on record"):
        whoami(login(lax, f"UserKnownHostsFile {keys}/outdated"))
    assert logins(host, "admin") == before
    whoami(trusted := login())
    with pytest.raises(StackError, match="is not the one on record"):
        whoami(Host(address=trusted.address, host_key=stranger))


def test_the_stack_file_alone_is_enough(host):
    place = Host(
        address=host.address, user="admin", port=22, key_file=str(host.key_file), host_key=host.host_key
    )
    assert whoami(place) == "admin\n"


def test_a_login_with_a_password_works_through_your_own_connection(login, keys):
    lines = ["User guest", "ControlMaster auto", f"ControlPath {keys}/%r", "ControlPersist 60"]
    place = login(*lines, key=keys / "stranger")
    with pytest.raises(StackError, match="refused the login guest"):
        whoami(place)
    asking = {"SSH_ASKPASS": str(keys / "askpass"), "SSH_ASKPASS_REQUIRE": "force"}
    shell(f"ssh {place} true", keys, ANSWER="lab-password", **asking)
    assert whoami(place) == "guest\n"


def test_a_login_that_runs_nothing_is_quoted(login):
    with pytest.raises(StackError, match=r"runs no commands.*Please log in as admin"):
        whoami(login(user="shut"))


def test_output_and_exit_codes_are_the_commands_own(login):
    place, text = login(), "é" * 5000
    script = f"printf x{text}; printf oops >&2; exit 255"
    expected = connection.Finished(255, f"x{text}", "oops")
    assert connection.run(place, ["sh", "-c", script]) == expected
    assert result_of(place, f"sh -c '{script}'") == expected
    with pytest.raises(StackError, match="was lost"):
        result_of(place, "pkill -u admin sshd")
    assert whoami(place) == "admin\n"


def test_fabric_runs_commands_and_moves_files(login, tmp_path):
    (tmp_path / "up").write_bytes(content := bytes(range(256)) * 20_000)
    with SharedConnection(login()) as fabric:
        assert fabric.sudo("id -un", hide=True).stdout == "root\n"
        assert (
            fabric.run("cat; exit 3", in_stream=io.StringIO("typed"), hide=True, warn=True).stdout == "typed"
        )
        fabric.put(tmp_path / "up", "there")
        fabric.get("there", str(tmp_path / "down"))
    assert (tmp_path / "down").read_bytes() == content


def test_a_full_connection_gets_a_second(login, host, play):
    place = login(user="narrow")
    busy = [connection.spawn(place, ["cat"]) for _ in range(2)]
    assert logins(host, "narrow") == 1
    assert play(place) == ["Look"]
    assert whoami(place) == "narrow\n"
    assert logins(host, "narrow") == 2
    assert [connection.finish(process, b"alive").stdout for process in busy] == ["alive"] * 2


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("", "Allow the login sudo without a password"),
        ("guest ALL=NOPASSWD: ALL\nDefaults:guest requiretty", "has `requiretty`"),
    ],
)
def test_why_sudo_fails_is_named(login, host, rule, advice):
    host.run("cat > /etc/sudoers.d/guest", stdin=f"{rule}\n")
    with pytest.raises(StackError, match=advice):
        StackHost(login(user="guest"), "hermes-stack", "/etc/hermes-stacks/stack", "project/stack").resolved()
