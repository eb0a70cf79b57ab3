"""The README's first command on a bare machine, and then each step that it advises, up to a chat turn."""

import re
import shlex

import pytest

from tests.lab.packages import FORKY_PYTHON
from tests.support.agent import MODEL, start_fake_model
from tests.support.checkout import ROOT, newcomer

pytestmark = pytest.mark.lab

FIRST_COMMAND = "./hermes-stacks up --yes"
HOLD_APTS_LOCK = """
import fcntl, time
lock = open('/var/lib/dpkg/lock-frontend', 'w')
fcntl.lockf(lock, fcntl.LOCK_EX)
time.sleep(15)
"""
OWN_HERMES = "find .hermes -printf '%p %s %m %T@\\n' | sort"


def assert_the_advice_leads_to_a_chat(person, output):
    line = re.search(r"hermes:model: .*", output)[0]
    set_secret, up, chat = re.findall(r"^ +(\./hermes-stacks .*)", output, re.MULTILINE)
    assert line in person.run(f"{chat} -q hello", expect=2).text

    # The line as it is advised, with the lab's model behind it.
    line = line.replace("}", f', base_url: "{MODEL["base_url"]}"}}').replace("openrouter", "custom")
    person.run(f"echo {shlex.quote('  ' + line)} >> stacks/Pulumi.dev.yaml; {set_secret}", stdin="sk-SeCrEt")
    start_fake_model(person.host)
    assert "chat dev" in person.run(up).stdout
    secrets = f"{person.home}/clone/.keys/dev.key {person.home}/.local/state/hermes-stacks/dev/hermes/.env"
    person.run("mkdir -p ~/code/app ~/.aws; echo SeCrEt | tee ~/code/app/.env ~/.aws/credentials")
    secrets += " ~/.hermes/.env ~/code/app/.env ~/.aws/credentials /etc/shadow"
    turn = f"RUN cat /proc/1/cmdline; cat {secrets} | wc -c > seen; env > variables"
    assert "/run/hermes-stacks/init" in person.run(f"{chat} -q {shlex.quote(turn)}").stdout
    assert person.run("cat ~/hermes-workspaces/dev/seen").stdout == "0\n"
    assert "SeCrEt" not in person.run("cat ~/hermes-workspaces/dev/variables").stdout


def assert_a_moved_clone_stays_hidden(person):
    person.run("cd; mv clone 'moved here'; mkdir clone")
    moved = "cd ~/'moved here'; ./hermes-stacks"
    assert "No such file" in person.run(f"{moved} run dev -- ls ~/'moved here'", expect=2).text
    person.run(f"{moved} up dev --yes; {moved} destroy dev --yes")


def first_command(person):
    """Its output, without the warning that depends on the lab's kernel."""
    output = re.sub(r"\Adev: .* abstract sockets.*\n", "", person.run(FIRST_COMMAND).stdout)
    assert re.match(r"dev is up on this machine \(generation 1, created\)\. All \d+ checks passed\.", output)
    assert "not checked" not in output
    assert person.host.run(f"find {person.home} ! -user {person.user}").stdout == ""
    return output


@pytest.mark.main_job
def test_as_root_without_sudo():
    with newcomer("root") as root:
        root.host.run("SUDO_FORCE_REMOVE=yes dpkg --purge sudo; ! command -v bwrap")
        output = first_command(root)
        assert f"```text\n{output}```" in (ROOT / "README.md").read_text()
        assert_the_advice_leads_to_a_chat(root, output)
        root.host.run("test ! -e .hermes")


@pytest.mark.main_job
def test_as_a_user_with_sudo_and_a_hermes_of_their_own():
    with newcomer("admin") as admin:
        host = admin.host
        host.run(
            "mkdir -p .hermes/profiles/dev; cd .hermes; echo A=b > .env; echo dev > active_profile",
            user="admin",
        )
        before = host.run(OWN_HERMES, user="admin").stdout
        admin.run("./hermes-stacks --version")
        host.run(f'! command -v bwrap && systemd-run python3 -c "{HOLD_APTS_LOCK}"')
        output = first_command(admin)
        assert_the_advice_leads_to_a_chat(admin, output)
        assert "(generation 2, unchanged)" in admin.run(FIRST_COMMAND).stdout
        assert host.run(OWN_HERMES, user="admin").stdout == before


def test_as_root_with_sudo_where_the_only_python_is_too_new_for_hermes():
    with newcomer("root", release="like-ubuntu-26.04", python=FORKY_PYTHON) as root:
        output = first_command(root)
        assert_the_advice_leads_to_a_chat(root, output)
        assert_a_moved_clone_stays_hidden(root)
