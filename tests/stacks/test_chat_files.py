"""A bot's files, skills and credential files on each backend, and ssh and mail under `egress`.

Each bot also uses git, and most a browser. Each sandboxed one is traced in a hostile workspace.
test_agent.py has the files on Docker.
"""

import email
import json
import re

import pytest

from hermes_stacks.trees import merge
from tests.lab import start_host
from tests.lab.apptainer import PREFIX
from tests.lab.browser import lent_browser
from tests.lab.sandbox import git_archive
from tests.lab.strace import lent_strace
from tests.support import lab_values, work
from tests.support.agent import MODEL, start_fake, start_fake_model, wait_until
from tests.support.bot import (
    AGENT,
    SECRETS,
    TELEGRAM,
    USER,
    Bot,
    add_telegram,
    assert_files_go_both_ways,
    lent_wheels,
    start_fake_telegram,
    write_agent,
)
from tests.support.hostile_workspace import assert_hermes_keeps_out_of_the_workspace
from tests.support.providers import ADDRESS, ASK_THE_SITE, KEYS, SITE, start_fake_providers
from tests.support.sandbox_suite import add_authority, assert_sandbox_is_as_stated

pytestmark = [pytest.mark.lab, pytest.mark.tidy]  # each test has a stack of its own

FAR, OTHER, BACK = "far.example.test", "other.example.test", "back.example.test"
EGRESS = {"egress": {"allow": [FAR]}}
GIT_SERVER = """
useradd -m -p '*' git; cd ~git; git init -q -b main r
git -C r -c user.name=A -c user.email=a@b commit -q --allow-empty -m cloned-42
ssh-keygen -q -N '' -f key; install -Dm644 key.pub .ssh/authorized_keys; chown -R git: .; cat key
"""
SSH_CONFIG = """
IdentityFile ~/.hermes/git.key
StrictHostKeyChecking accept-new
"""
MAIL = {
    "EMAIL_ADDRESS": "bot@example.test",
    "EMAIL_PASSWORD": "mail-SeCrEt",
    "EMAIL_IMAP_HOST": FAR,
    "EMAIL_SMTP_HOST": FAR,
    "EMAIL_SMTP_PORT": "465",
    "EMAIL_POLL_INTERVAL": "2",
}
LETTER = """From: ada@example.test
Authentication-Results: example.test; dmarc=pass
Subject: Re: sums

RUN echo mailed-$((6*7))"""


@pytest.fixture(scope="module")
def host():
    with start_host(
        prepared=True, apptainer=True, lend=lent_wheels() | lent_strace() | lent_browser()
    ) as started:
        add_telegram(started)
        add_authority(started)
        start_fake_model(started)
        yield started


@pytest.fixture(scope="module")
def far(host):
    """With Telegram, a git repository and mail. The other host knows it by two names."""
    with start_host(prepared=True, lend=lent_browser()) as far:
        start_fake_telegram(far)
        add_authority(far)
        start_fake_providers(far)
        far.git_key = far.run(GIT_SERVER).stdout
        for each in (host, far):
            each.run(f"echo {far.address} {FAR} {OTHER} >> /etc/hosts")
        host.at_boot(f"ip route add {ADDRESS} via {far.address}")
        host.run(f"echo {ADDRESS} {SITE} >> /etc/hosts")
        host.run("cat >> /etc/ssl/certs/ca-certificates.crt", stdin=far.run("cat /srv/sites.crt").stdout)
        subject = f"-subj /CN={FAR} -addext subjectAltName=DNS:{FAR}"
        far.run(
            f"openssl req -x509 -newkey ed25519 -noenc {subject} -keyout /srv/mail.key -out /srv/mail.crt"
        )
        host.run("cat >> /etc/ssl/certs/ca-certificates.crt", stdin=far.run("cat /srv/mail.crt").stdout)
        start_fake(far, "mail")
        work.start_sites(far, host)
        work.offer_chromium(host)
        yield far


@pytest.fixture
def bot(far):
    return Bot(far)


@pytest.fixture
def bot_on(project, host, far):
    def bot_on(name, secrets=None, telegram_at=FAR, **values):
        write_agent(project, host)
        telegram = json.loads(json.dumps(TELEGRAM).replace("127.0.0.1", telegram_at))
        values = merge(lab_values(host, schema=2, model=MODEL, agent=AGENT), values)
        values["gateway"] = {"telegram": {"allowed_users": [USER]}, **values.get("gateway", {})}
        values["settings"] = {"platforms": {"telegram": telegram}}
        values = merge(values, {"env": {"SITE_TOKEN": {"secret": "SITE_KEY", "for": [SITE]}}})
        needed = {key: SECRETS[key] for key in ("TELEGRAM_BOT_TOKEN", "CRM_LOGIN")} | {"SITE_KEY": KEYS[SITE]}
        if "git" in values["agent"]:
            needed |= {"GIT": work.TOKEN, "DEPLOY": far.deploy_key}
        stack = project.stack(name, values, needed | (secrets or {}))
        result = stack.up()
        assert [check for check in result["checks"] if check["status"] != "passed"] == []
        assert "NOT" not in " ".join(result["notices"])
        answer = Bot(far).ask(f"RUN {ASK_THE_SITE}; rm ask.py; env | grep -c site-SeCrEt")
        assert "user-42'n0" in answer
        return stack

    yield bot_on
    host.run("systemctl stop 'hermes-stacks-*.service'")


def clone(bot, name):
    return bot.ask(f"RUN git clone -q git@{name}:r && git -C r log --oneline")


def runner(bot):
    return lambda command: bot.ask(f"RUN {command}")


def test_local(bot_on, host, far, bot):
    stack = bot_on(
        "plain", backend="local", agent={"git": work.git_values(far)}, telegram_at=far.address
    )  # which the firewall leads to the broker
    host.run(f"SSH_AUTH_SOCK=$(echo {stack.data}/tmp/git-*) ssh-add -D")
    assert "does not serve its socket" in stack.status(expect=1)["error"]
    assert "its ssh-agent" in stack.up()["drift"]
    work.assert_git_works(runner(bot), far)
    assert_files_go_both_ways(stack, host, bot, stack.workspace, home="$HERMES_HOME", own_folder=".")
    assert_sandbox_is_as_stated(stack, host, bot, stack.workspace, path="/usr/bin")


def test_apptainer(bot_on, host, far, bot):
    values = {
        "image": {"archive": str(git_archive())},
        "agent": {"git": work.git_values(far)},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = bot_on("sif", backend="apptainer", **values)
    work.assert_git_works(runner(bot), far)
    assert_files_go_both_ways(stack, host, bot, "/workspace")
    assert stack.verify("--only", "singularity.instances")["singularity.instances"]["status"] == "passed"
    assert_sandbox_is_as_stated(stack, host, bot, "/workspace", has_lasting_home=False)
    assert_hermes_keeps_out_of_the_workspace(stack, host, bot, "/workspace")


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_a_container(bot_on, host, far, bot, runtime):
    values = {
        "image": {"archive": str(git_archive())},
        "docker": {"runtime": runtime},
        "limits": "unlimited",
    }
    # The guides have git and a browser on Docker.
    has_more = runtime == "podman"
    values |= {"agent": {"git": work.git_values(far), "toolsets": work.TOOLSETS}} if has_more else {}
    stack = bot_on(runtime, backend="docker", **values)
    if has_more:
        work.assert_git_works(runner(bot), far)
        work.assert_browser_works(bot, host)
    assert_sandbox_is_as_stated(stack, host, bot, "/workspace")
    assert_hermes_keeps_out_of_the_workspace(
        stack, host, bot, "/workspace", also_unwalled=not has_more, with_browser=has_more
    )
    host.run("chmod u-s /usr/bin/newuidmap")
    engine = stack.verify("--only", "docker.engine", expect=None)["docker.engine"]
    program = f"/usr/bin/{runtime}"
    host.run(f"chmod u+s /usr/bin/newuidmap; mv {program} {program}.gone")
    health = stack.status(expect=None)
    host.run(f"mv {program}.gone {program}")
    assert "would not start after a reboot" in engine["detail"]
    assert (
        "its sandbox runs no command: hermes-stacks: the container guard failed: [Errno 2]" in health["error"]
    )


def test_ssh(bot_on, host, far, bot):
    target = {"target": far.name, "address": far.address, "port": 22}
    # The target may not reach a server on itself.
    key, _ = work.add_git_user(host)
    far.run(f"echo {host.address} {BACK} >> /etc/hosts")
    values = {"agent": {"git": work.git_values(host, BACK), "toolsets": work.TOOLSETS}}
    values["account"] = {"egress": {"allow": [FAR, work.SHOP]}}
    stack = bot_on("far", {"DEPLOY": key}, backend="ssh", ssh=target, **values)
    far.run(f"rm {stack.data}.target/tmp/git")  # the ssh-agent's socket, which comes back by itself
    wait_until(far, f"test -S {stack.data}.target/tmp/git", seconds=60)
    work.assert_git_works(runner(bot), far, host, BACK)
    work.assert_browser_works(bot, host)
    assert_files_go_both_ways(stack, host, bot, workspace := f"{stack.data}.target/workspace")
    assert re.search(f"answered 403.*{OTHER} .port 22. is not on the allowlist", clone(bot, OTHER))
    assert_sandbox_is_as_stated(stack, host, bot, workspace, owner=far, path="/usr/bin")
    assert_hermes_keeps_out_of_the_workspace(stack, host, bot, workspace, workspace=workspace, owner=far)

    # A Hermes that ends would copy the target's skills back.
    edit = "RUN cd ~/.hermes/skills/hermes-stacks/crm && echo edited-$((6*7)) | tee -a SKILL.md new.md"
    assert "edited-42" in stack.project.cli("chat", stack.name, "-q", edit).stdout
    assert host.run(f"grep -rl edited-42 {stack.home}/skills", check=False).stdout == ""


def test_bubblewrap_with_git_and_mail_under_egress(bot_on, host, far, bot):
    mail = {"email": {"allowed_users": ["ada@example.test"]}}
    values = {"account": EGRESS, "private_networks": [far.address], "env": {"PATH": "/opt/own:/usr/bin"}}
    values["agent"] = {"credential_files": {"git.key": {"secret": "GIT_KEY"}}}
    stack = bot_on("wrap", MAIL | {"GIT_KEY": far.git_key}, backend="bubblewrap", gateway=mail, **values)
    assert_files_go_both_ways(stack, host, bot, stack.workspace)
    host.run(
        f"cat > {stack.home}/sandboxes/bubblewrap/home/.ssh/config", stdin=SSH_CONFIG, user=stack.account
    )
    far.run("cat > /run/inbox.eml", stdin=LETTER)
    assert "account.egress answered 403" in clone(bot, OTHER)
    assert "cloned-42" in clone(bot, FAR)
    wait_until(far, "test -s /run/outbox")
    answer = email.message_from_string(far.run("cat /run/outbox").stdout)
    assert answer["To"] == "ada@example.test"
    assert b"mailed-42" in answer.get_payload(0).get_payload(decode=True)
    assert_sandbox_is_as_stated(stack, host, bot, stack.workspace, path='"/opt/own:/usr/bin"')
    assert_hermes_keeps_out_of_the_workspace(
        stack, host, bot, stack.workspace, also_unwalled=True, with_control=True
    )


def test_git_and_a_browser_on_bubblewrap_in_your_own_account(project, host, far):
    def chat(message):
        return project.cli("chat", "own", "-q", message).stdout

    agent = {"git": work.git_values(far), "toolsets": ["terminal", "browser"]}
    values = lab_values(
        host, schema=2, model=MODEL, backend="bubblewrap", account={"mode": "current"}, agent=agent
    )
    stack = project.stack("own", values, {"GIT": work.TOKEN, "DEPLOY": far.deploy_key})
    assert {check["status"] for check in stack.up()["checks"]} == {"passed"}
    work.assert_git_works(lambda command: chat(f"RUN {command}"), far)
    assert "Tea costs 42" in work.play(chat, host, ("browser_navigate", {"url": f"https://{work.SHOP}/"}))[0]
    stack.destroy()
    wait_until(host, "! pgrep -u admin ssh-agent", seconds=20)
