"""A bot on Slack and Discord whose tokens are in the broker, on Hermes 0.19.0."""

import json
import re
import shlex
import time
from pathlib import Path

import pytest

from hermes_stacks.host_agent.bootstrap import ARCHIVES
from hermes_stacks.host_agent.broker.records import ROUTES, SECRETS
from hermes_stacks.host_agent.update.generations import TRANSACTION
from tests.lab import start_host
from tests.lab.packages import HERMES_VENV
from tests.lab.wheels import provider_wheels
from tests.support import lab_values
from tests.support.agent import MODEL, QUIET, start_fake_model, wait_until
from tests.support.providers import trust_names

pytestmark = [pytest.mark.lab, pytest.mark.tidy]

BOT, APP = "xoxb-bot-SeCrEt-0123456789", "xapp-1-app-SeCrEt-0123456789"
DISCORD = f"{'M' * 24}.SeCrEt.{'d' * 27}"
TOKENS = {"SLACK_BOT_TOKEN": BOT, "SLACK_APP_TOKEN": APP, "DISCORD_BOT_TOKEN": DISCORD}
GATEWAY, RESUME_HOST = "gateway.discord.gg", "gateway-us-east1-b.discord.gg"
FAKE = Path(__file__).parents[1] / "support/fake_chat_platforms.py"
VALUES = {
    "schema": 2,
    "model": MODEL,
    "gateway": {"slack": {"allowed_users": ["U0ADA"]}, "discord": {"allowed_users": ["1234"]}},
    "settings": QUIET,
}


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend={"/mnt/lab/providers": provider_wheels()}) as host:
        libraries = "/mnt/lab/providers/{slack,discord,audioop,brotli,davey,PyNaCl}*.whl"
        host.run(f"{HERMES_VENV}/bin/pip install -q --no-deps {libraries}")
        trust_names(host, ["slack.com", "wss-primary.slack.com", "discord.com", GATEWAY, RESUME_HOST])
        host.run("echo 127.0.0.1 models.dev openrouter.ai >> /etc/hosts")  # or Hermes waits for lookups
        tokens = shlex.quote(json.dumps(TOKENS))
        host.at_boot(f"umask 077; touch /run/platforms.log; echo {tokens} > /run/tokens.json")
        host.run(f"cat > /usr/local/lib/{FAKE.name}", stdin=FAKE.read_text())
        host.at_boot(f"systemd-run --unit=platforms {HERMES_VENV}/bin/python /usr/local/lib/{FAKE.name}")
        start_fake_model(host)
        wait_until(host, "ss -Hltn src 127.0.0.1:9002 | grep -q .", seconds=20)
        yield host


@pytest.fixture(scope="module")
def stack(shared_project, host):
    stack = shared_project.stack("acme", lab_values(host, backend="bubblewrap", **VALUES), TOKENS)
    assert [check for check in stack.up()["checks"] if check["status"] != "passed"] == []
    return stack


def seen(host):
    return [json.loads(line) for line in host.run("cat /run/platforms.log").stdout.splitlines()]


def wait_for(stack, host, what, text=""):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        for each in seen(host):
            if each["what"] == what and text in each.get("text", ""):
                return each
        time.sleep(0.3)
    logs = f"journalctl -n 60 -o cat -u platforms -u 'hermes-stacks*'; tail -n 60 {stack.home}/logs/agent.log"
    raise AssertionError(f"no {what} in {seen(host)}\n{host.run(logs, check=False).stdout}")


def act(host, action, text=""):
    host.run(f"curl -sSf --data-binary @- 127.0.0.1:9002/{action}", stdin=text)


def as_hermes(stack, host, script):
    entered = [f"{stack.policy}/enter", "bash", "-c", f"set -a; . $HERMES_HOME/.env; {script}"]
    return host.run(shlex.join(entered), user=stack.account).stdout


def test_a_message_on_slack_is_answered(stack, host):
    assert wait_for(stack, host, "apps.connections.open")["token"] == APP
    assert wait_for(stack, host, "link")["host"] == "wss-primary.slack.com"
    act(host, "slack", "RUN echo slack-$((6*7))")
    assert wait_for(stack, host, "chat.postMessage", "slack-42")["token"] == BOT
    wait_for(stack, host, "acknowledgement", "envelope_id")


def test_a_message_on_discord_is_answered_before_and_after_a_reconnect(stack, host):
    assert wait_for(stack, host, "identify") == {"host": GATEWAY, "what": "identify", "token": DISCORD}
    act(host, "discord", "RUN echo first-$((6*7))")
    assert wait_for(stack, host, "channels/77/messages", "first-42")["token"] == DISCORD
    act(host, "reconnect")
    assert wait_for(stack, host, "resume") == {"host": RESUME_HOST, "what": "resume", "token": DISCORD}
    act(host, "discord", "RUN echo second-$((6*7))")
    wait_for(stack, host, "channels/77/messages", "second-42")


def test_hermes_has_only_stand_ins_and_the_platforms_get_only_tokens(stack, host):
    variables = host.run(f"cat {stack.home}/.env").stdout
    assert all(re.search(rf'(?m)^{name}=".*stand-in-for-', variables) for name in TOKENS)
    assert host.run(f"grep -rl SeCrEt {stack.data}", check=False).stdout == ""
    assert {each["token"] for each in seen(host)} - {""} == set(TOKENS.values())


def test_slacks_token_works_in_a_form(stack, host):
    said = as_hermes(
        stack, host, "curl -sS -d token=$SLACK_BOT_TOKEN -d text=a+%26+b https://slack.com/api/form"
    )
    assert json.loads(said)["ok"]
    assert wait_for(stack, host, "form", "a & b")["token"] == BOT


# Prints the opcode of the first answer to a login. The heartbeat is answered even if the login is dropped.
_LOG_IN = f"""
import asyncio, os, aiohttp
async def main():
    async with aiohttp.ClientSession(trust_env=True) as session:
        for token in ("foreign", os.environ["SLACK_BOT_TOKEN"], os.environ["DISCORD_BOT_TOKEN"]):
            for op in (2, 6):
                async with session.ws_connect("https://{GATEWAY}/") as line:
                    await line.receive_json(timeout=10)
                    await line.send_json(dict(op=op, d=dict(token=token)))
                    await line.send_json(dict(op=1, d=None))
                    print((await line.receive_json(timeout=10))["op"])
asyncio.run(main())
"""


def test_a_foreign_token_never_reaches_a_platform(stack, host):
    slack, discord = "https://slack.com/api/auth.test", "https://discord.com/api/v10/users/@me"
    attempts = [
        f"-H 'Authorization: Bearer xoxb-foreign' {slack}",
        f"-d token=xoxb-foreign {slack}",
        f'-H "Authorization: Bearer $SLACK_BOT_TOKEN" -d token=xoxb-foreign {slack}',
        f"-F token=xoxb-foreign {slack}",
        f"{slack}?token=xoxb-foreign",
        f"-H 'Authorization: Bot foreign' {discord}",
        f'-H "Authorization: Bot $SLACK_BOT_TOKEN" {discord}',
    ]
    reason = "curl -s -o /dev/null -w '%header{x-hermes-stacks-refused}\\n'"
    said = as_hermes(stack, host, "; ".join(f"{reason} {each}" for each in attempts))
    assert said.splitlines() == ["foreign key"] * len(attempts)
    answers = as_hermes(stack, host, f"{HERMES_VENV}/bin/python -c {shlex.quote(_LOG_IN)}").split()
    assert answers == ["11"] * 4 + ["0"] * 2
    assert {each["token"] for each in seen(host)} - {""} == set(TOKENS.values())


_TRIAL = """
import json
import re
from hermes_stacks.host_agent.broker.trials import refused_keys
print(json.dumps(refused_keys("/run/policy")))
"""


def test_a_token_is_tried_before_the_broker_gets_it(stack, host):
    """Calls what `up` calls, on a transaction of its own, since a further `up` takes too long."""
    staged = f"/run/policy/{TRANSACTION}/files"
    host.run(f"install -D {stack.policy}/{ROUTES} {staged}/{ROUTES}")
    archive = host.run(f"ls {stack.policy}/{ARCHIVES}").stdout.split()[0]

    def refused(tokens):
        script = f"cat > {staged}/{SECRETS}; PYTHONPATH={archive} python3 -Bc {shlex.quote(_TRIAL)}"
        return json.loads(host.run(script, stdin=json.dumps(tokens)).stdout)

    assert refused(TOKENS) == []
    assert refused({name: f"{token}-revoked" for name, token in TOKENS.items()}) == [
        ["DISCORD_BOT_TOKEN", "discord refuses the token"],
        ["SLACK_APP_TOKEN", "slack refuses the token"],
        ["SLACK_BOT_TOKEN", "slack refuses the token"],
    ]
