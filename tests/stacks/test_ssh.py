"""Two SSH stacks from one Hermes host to one target, which is behind a jump host."""

import json
import os
from pathlib import Path

import pytest

from hermes_stacks.backends.ssh import ALIAS
from tests.lab import start_host
from tests.support import Sabotage, lab_values
from tests.support.agent import agent_runs

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

FAR = "/var/lib/hermes-stacks/north.target"
KEYS = "/etc/hermes-stacks/north.target/authorized_keys"
DROP_IN = "/etc/ssh/sshd_config.d/10-hermes-stacks-sandbox-north.conf"
LONG_NAME = "south-" + "x" * 58
STRANGER = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB3vMHYvB0nZBVKFqcvCzVbPTnMdc2mGgAHhmXz1cV0x"


def drop_in_edit(expression):
    reload = "systemctl reload ssh"
    return {
        "do": f"cp {DROP_IN} /root/drop-in; sed -i '{expression}' {DROP_IN}; {reload}",
        "undo": f"cp /root/drop-in {DROP_IN}; {reload}",
        "on_target": True,
    }


SABOTAGE = [
    Sabotage(
        "ssh.account",
        "a password",
        "usermod -p x sandbox-north",
        "usermod -p '*' sandbox-north",
        finding="password",
        on_target=True,
    ),
    Sabotage(
        "ssh.profile",
        "a forged profile",
        f"echo 'cat() {{ :; }}' >> {FAR}/account/.bash_profile",
        saves=f"{FAR}/account/.bash_profile",
        finding=".bash_profile has been added to",
        on_target=True,
    ),
    Sabotage(
        "ssh.keys",
        "a second key",
        f"echo {STRANGER} >> {KEYS}",
        saves=KEYS,
        finding="one restricted key",
        on_target=True,
    ),
    Sabotage(
        "ssh.sshd", "forwarding allowed", **drop_in_edit("/DisableForwarding/d"), finding="disableforwarding"
    ),
    Sabotage("ssh.login", "a lost AcceptEnv", **drop_in_edit("s/ REGION//"), finding="REGION did not arrive"),
    Sabotage("ssh.login", "any variable accepted", **drop_in_edit("s/ REGION/ */"), finding="unlisted"),
    Sabotage(
        "ssh.workspace",
        "its path is closed on Hermes's host",
        f"mkdir -m 700 {FAR}",
        f"rmdir {FAR}",
        finding="every turn would fail",
    ),
    Sabotage(
        "ssh.host-key",
        "another trusted key",
        f"echo '* {STRANGER}' >> $policy/ssh-keys/known_hosts",
        saves="$policy/ssh-keys/known_hosts",
        finding="a key that is not the target's",
    ),
    Sabotage(
        "ssh.host-key",
        "a guard that trusts at first sight",
        "sed -i s/HostKeyChecking=yes/HostKeyChecking=off/ $policy/agent-*.pyz",
        saves="$policy/agent-*.pyz",
        finding="never seen",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        yield started


@pytest.fixture(scope="module")
def target(host):
    """Debian 11, as `behind-HOST` in ssh_config."""
    with start_host("old") as started:
        folder = Path(os.environ["HERMES_LAB"], "ssh_config.d")
        direct = (folder / f"{started.name}.conf").read_text()
        (folder / "jump.conf").write_text(
            direct.replace(f"Host {started.name}", "Host behind") + f"    ProxyJump {host.name}\n"
        )
        yield started


@pytest.fixture(scope="module")
def described(shared_project, host, target):
    values = lab_values(
        host, backend="ssh", ssh={"target": "behind"}, env={"REGION": "north $HOME", "T": {"secret": "GIVEN"}}
    )
    return shared_project.stack("north", values, {"GIVEN": "SeCrEt 1", "KEPT": "SeCrEt 2"})


def sshd_settings(target, user):
    return target.run(f"sshd -T -C user={user},host=h,addr=127.0.0.1").stdout.splitlines()


@pytest.fixture(scope="module")
def refusal(described, target):
    """The error of a first `up` while the target's sshd reads no drop-ins."""
    target.run("sed -i 's/^Include/#Include/' /etc/ssh/sshd_config")
    error = described.up(expect=1)["error"]
    target.run("sed -i 's/^#Include/Include/' /etc/ssh/sshd_config")
    return error


@pytest.mark.tidy
def test_an_sshd_that_ignores_drop_ins_is_left_as_it_was(refusal, target):
    assert "ignores our drop-in" in refusal
    assert "left as it was" in refusal
    assert target.run("ls /etc/ssh/sshd_config.d").stdout == ""


@pytest.fixture(scope="module")
def stack(described, target, refusal):
    described.administrators = sshd_settings(target, "admin")
    assert {check["status"] for check in described.up()["checks"]} == {"passed"}
    return described


@pytest.mark.tidy
def test_hermes_runs_a_command_on_the_target(stack, host, target):
    output = agent_runs(host, stack, "whoami; hostname; pwd; printenv REGION KEPT")
    assert output.splitlines() == ["sandbox-north", target.name, f"{FAR}/workspace", "north $HOME"]
    accepted = {
        line.split()[1] for line in sshd_settings(target, "sandbox-north") if line.startswith("acceptenv")
    }
    assert accepted == {"LANG", "LC_*", "REGION", "T"}
    assert sshd_settings(target, "admin") == stack.administrators
    assert stack.drift("--deep")["changes"] == []
    assert "Accepted publickey for admin from " + host.address in target.run("journalctl -u ssh").stdout


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, target, sabotage):
    sabotage.assert_caught(stack, target if sabotage.on_target else host)


@pytest.mark.tidy
def test_verify_spares_the_agents_connection_and_a_reset_closes_it(stack, host):
    """With the socket where Hermes 0.23 puts it."""
    options = "-o ControlPath=/run/user/$UID/hermes-ssh/a.sock -o ControlMaster=auto -o ControlPersist=300"
    ssh = f"{stack.policy}/enter ssh {options}"
    masters = f"pgrep -c -u {stack.account} -f '[m]ux'"
    host.run(f"{stack.policy}/enter --reset; {ssh} {ALIAS} true >/dev/null 2>&1", user=stack.account)
    stack.verify("--only", "sandbox.backend")
    host.run(f"{ssh} -O check {ALIAS}", user=stack.account)
    assert host.run(masters).stdout == "1\n"
    host.run(f"{stack.policy}/enter --reset", user=stack.account)
    assert host.run(f"{ssh} -O check {ALIAS}", user=stack.account, check=False).returncode == 255


@pytest.mark.tidy
def test_a_second_stack_works_beside_it_whatever_its_name(stack, host, target):
    other = stack.project.stack(LONG_NAME, lab_values(host, backend="ssh", ssh={"target": target.name}))
    assert {check["status"] for check in other.up()["checks"]} == {"passed"}


@pytest.mark.tidy
def test_one_setting_replaces_the_key(stack, host, target):
    before = target.run(f"cat {KEYS}").stdout
    stack.change(ssh={"key": 2})
    stack.up()
    assert target.run(f"cat {KEYS}").stdout.split()[2] != before.split()[2]
    assert stack.changed_by_up() == set()
    private = host.run(f"cat {stack.policy}/ssh-keys/id_ed25519").stdout.splitlines()[4]
    assert private.encode() not in stack.project.stored()


@pytest.mark.tidy
def test_hermess_host_cannot_choose_a_command_on_the_target(stack, host, target):
    path = f"{stack.policy}/current/record.json"
    record = json.loads(sound := host.run(f"cat {path}").stdout)
    record["target"]["applied"][0]["owned"].append({"name": "more", "argv": ["touch", "/run/chosen"]})
    host.run(f"cat > {path}", stdin=json.dumps(record))
    stack.drift()
    host.run(f"cat > {path}", stdin=sound)
    target.run("test ! -e /run/chosen")


def test_destroy_removes_the_login(stack, host, target):
    agent_runs(host, stack, "echo kept > note")
    stack.destroy()
    assert target.run(f"ls {KEYS} {DROP_IN}; pgrep -u sandbox-north", check=False).stdout == ""
    assert target.run("getent passwd sandbox-north").stdout.endswith("nologin\n")
    assert host.run(f"ls {stack.policy}").stdout.split() == ["claim.json", "roles.json"]
    assert target.run(f"cat {FAR}/workspace/note").stdout == "kept\n"
