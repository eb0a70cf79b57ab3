"""A bot whose keys and budget are in the broker, on Hermes 0.19.0."""

import json
import re
import shlex
import time

import pytest

from tests.lab import newer_hermes, sandbox_archive, start_host
from tests.lab.broker import PREFIX
from tests.lab.packages import HERMES_VENV
from tests.lab.wheels import provider_wheels
from tests.support import Sabotage, lab_values
from tests.support.agent import start_fake, wait_until
from tests.support.bot import TOKEN, USER, Bot, add_telegram, lent_wheels, start_fake_telegram
from tests.support.providers import (
    ASK_THE_SITE,
    KEYS,
    OTHER_SITE,
    OWN_MODEL,
    SITE,
    accept_keys,
    requests_at_providers,
    start_fake_providers,
)
from tests.support.release import run_by_release
from tests.support.sabotage import policy_edit

pytestmark = pytest.mark.lab

SECRETS = {
    "OPENROUTER_API_KEY": KEYS["openrouter.ai"],
    "ANTHROPIC_API_KEY": KEYS["api.anthropic.com"],
    "TAVILY_API_KEY": KEYS["api.tavily.com"],
    "OWN_KEY": KEYS[OWN_MODEL],
    "SITE_KEY": KEYS[SITE],
}
MODEL = "anthropic/claude-sonnet-4.6"
PRICES = {"own": {"input": 10, "output": 100, "cache_read": 1}, "tavily": {"request": 0.01}}
# For 800 tokens in, 200 from the cache and 100 out. Sonnet's public prices are 3, 0.3 and 15.
COSTS = {MODEL: 0.0123, "claude-sonnet-4-6": 0.00396, "own": 0.0182}
VALUES = {
    "schema": 2,
    "model": {"provider": "openrouter", "name": MODEL},
    "env": {"SITE_TOKEN": {"secret": "SITE_KEY", "for": [SITE]}},
    "budget": {"daily": 50, "prices": PRICES},
    "gateway": {"telegram": {"allowed_users": [USER]}},
    "settings": {
        "custom_providers": [
            {"name": "own", "base_url": f"https://{OWN_MODEL}/v1", "api_key": {"secret": "OWN_KEY"}}
        ],
        "platforms": {"telegram": {"extra": {"fallback_ips": ["192.88.99.1"]}}},
    },
}
UNIT, RUNNING = "hermes-stacks.broker.$name", "/run/hermes-stacks.broker.$name"
FIREWALL, RULES = "hermes-stacks.firewall.$account", "$policy/firewall.nft $policy/firewall-spare.nft"
PROXY = "hermes-stacks.proxy.$account"
HOLDER = "-p StandardInput=file:/root/key python3 -c 'import time; key = input(); time.sleep(300)'"
SABOTAGE = [
    Sabotage(
        "broker.routes",
        "the budget is taken out of the running broker",
        f'sed -i \'s/"daily"/"unused"/\' {RUNNING}/settings.json',
        f"systemctl reload {UNIT}",
        finding="does not run with the stack's budget",
    ),
    Sabotage(
        "broker.routes",
        "other prices are loaded",
        f"sed -i.old 's/100/0/' $policy/broker-budget.json; systemctl reload {UNIT}",
        f"mv $policy/broker-budget.json.old $policy/broker-budget.json; systemctl reload {UNIT}",
        finding="does not run with the stack's budget",
    ),
    Sabotage(
        "broker.routes",
        "the ledger is taken away",
        "mv $data.broker/ledger.db $data.broker/away",
        "mv $data.broker/away $data.broker/ledger.db",
        finding="ledger was deleted",
    ),
    Sabotage(
        "broker.routes",
        "the proxy goes round the broker",
        f"sed -i.old '/^cache_peer\\|^never_direct/d' $policy/proxy.conf; systemctl restart {PROXY}",
        f"mv $policy/proxy.conf.old $policy/proxy.conf; systemctl restart {PROXY}",
        finding="https://openrouter.ai:443 does not lead to a broker",
    ),
    Sabotage(
        "broker.routes",
        "the broker's port is open to all",
        f"sed -i.old '/-1023 reject/d' {RULES}; systemctl restart {FIREWALL}",
        f"for f in {RULES}; do mv $f.old $f; done; systemctl restart {FIREWALL}",
        finding="another account can use the broker",
    ),
    Sabotage(
        "broker.commands",
        "commands have lost the broker's authority",
        **policy_edit("bubblewrap", "p['binds'].pop()"),
        finding="do not trust the broker's authority",
    ),
    Sabotage(
        "broker.keys",
        "copies deep in the system, in a process and in a folder that the agent has shut",
        f"(head -c 1048570 /dev/zero; echo {KEYS[SITE]}) > /usr/share/misc/old.bin;"
        f"install -do $account -m 0 $workspace/shut; echo {TOKEN} > $workspace/shut/key;"
        f"echo {KEYS[OWN_MODEL]} > /root/key; systemd-run --unit=holder --uid=$account {HOLDER};"
        "until grep -q nanosleep /proc/$(systemctl show --value -p MainPID holder)/wchan; do sleep 0.1; done",
        "systemctl stop holder; rm -r $workspace/shut",
        saves="/usr/share/misc/old.bin",
        finding="SITE_KEY in /usr/share/misc/old.bin, OWN_KEY in the memory of python3, TELEGRAM_BOT_TOKEN",
    ),
]


@pytest.fixture(scope="module")
def host():
    lent = lent_wheels() | {"/mnt/lab/providers": provider_wheels()} | newer_hermes.lent_newer_hermes()
    with start_host(prepared=True, lend=lent) as host:
        add_telegram(host)
        host.run(
            f"{HERMES_VENV}/bin/pip install -q --no-deps /mnt/lab/providers/{{anthropic,docstring}}*.whl"
        )
        start_fake_providers(host)
        start_fake_telegram(host)
        yield host


@pytest.fixture
def bot(host):
    return Bot(host)


def assert_proven(stack):
    result = stack.up()
    assert [check for check in result["checks"] if check["status"] != "passed"] == []
    return result


@pytest.fixture(scope="module")
def stack(shared_project, host):
    values = lab_values(host, backend="bubblewrap", **VALUES)
    stack = shared_project.stack("acme", values, SECRETS | {"TELEGRAM_BOT_TOKEN": TOKEN})
    assert_proven(stack)
    return stack


@pytest.fixture
def as_hermes(stack, host):
    """Runs a script in the place of Hermes's process, with the variables of .env."""

    def run(script):
        entered = [f"{stack.policy}/enter", "bash", "-c", f"set -a; . $HERMES_HOME/.env; {script}"]
        return host.run(shlex.join(entered), user=stack.account, check=False).stdout

    return run


def call(path="chat/completions", **request):
    """A curl command that calls the stack's own model."""
    body = {"model": "own", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 100} | request
    key = '-H "Authorization: Bearer $OWN_KEY"'
    return f"curl -sN {key} --json {shlex.quote(json.dumps(body))} https://{OWN_MODEL}/v1/{path}"


def spent(stack):
    return stack.status(expect=None)["budget"]["daily"]["spent"]


def paid_calls(stack):
    events = stack.project.json("activity", stack.name)[stack.name]["events"]
    return [event for event in events if event["kind"] == "model"]


def broker_property(stack, host, name):
    return host.run(f"systemctl show --value -p {name} hermes-stacks.broker.{stack.name}").stdout.strip()


def assert_each_provider_answers(stack, host, bot):
    requests_at_providers(host)
    before = len(paid_calls(stack))
    answer = bot.ask(f"RUN echo $SITE_TOKEN; {ASK_THE_SITE}")
    assert "SeCrEt" not in answer
    assert "user-42" in answer
    for provider, model in (("anthropic", "claude-sonnet-4-6"), ("custom:own", "own")):
        chat = ["chat", "-Q", "-q", "RUN echo ran-$((6*7))", "--provider", provider, "-m", model]
        assert "ran-42" in stack.project.cli("hermes", stack.name, "--", *chat).stdout
    sent = {(each["host"], each["key"]) for each in requests_at_providers(host) if each["key"]}
    assert sent == {(name, key) for name, key in KEYS.items() if name != "api.tavily.com"}
    paid = {(each["subject"], round(each["cost_usd"], 6)) for each in paid_calls(stack)[before:]}
    assert paid == set(COSTS.items())


@pytest.mark.tidy
def test_hermes_reaches_each_provider_with_stand_ins_alone(stack, host, bot):
    assert_each_provider_answers(stack, host, bot)
    assert "found-42" in bot.call("web_search", query="anything")
    assert "42" * 20 in bot.ask(f"RUN git ls-remote https://x:$SITE_TOKEN@{SITE}/repository")
    variables = host.run(f"cat {stack.home}/.env").stdout
    assert "SeCrEt" not in variables
    assert len(re.findall(r'="(sk-or-v1-|sk-ant-api03-|tvly-|ghp_|123456:|)stand-in-for-', variables)) == 6
    assert {check["status"] for check in stack.verify().values()} == {"passed"}


@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_a_key_goes_only_to_its_own_host_and_place(host, as_hermes):
    requests_at_providers(host)
    site, bot = f"https://{SITE}", "https://api.telegram.org/bot"
    own = '-H "Authorization: Bearer $SITE_KEY"'
    other_name, search = f"-k --connect-to {OTHER_SITE}:443:{SITE}:443", "https://api.tavily.com/search"
    attempts = {
        f"{own} -H 'Host: {OTHER_SITE}' {site}/user": "host",
        f"{own} {other_name} -H 'Host: {SITE}' https://{OTHER_SITE}/user": "host",
        f"{own} -X TRACE {site}/": "action",
        f"-H 'Authorization: Bearer my-own-key' {site}/user": "foreign key",
        f"{own} -H 'X-Api-Key: my-own-key' {site}/user": "foreign key",
        f"-u me:my-own-key {site}/user": "foreign key",
        f"{site}/user?access_token=my-own-key": "foreign key",
        f'-H "Authorization: Bearer $OPENROUTER_API_KEY" {site}/user': "foreign key",
        """--json '{"api_key": "my-own-key"}' https://api.tavily.com/search""": "foreign key",
        f"{bot}654321:my-own-bot/sendMessage": "foreign key",
        f"{bot}$TELEGRAM_BOT_TOKEN/SetWebhook?url=https://a.test": "action",
        f"--path-as-is {bot}$TELEGRAM_BOT_TOKEN/getMe/../setWebhook": "action",
        f"{bot}$TELEGRAM_BOT_TOKEN/set%57ebhook": "action",
        # This one makes the addon raise.
        f"""-H "Authorization: Bearer $TAVILY_API_KEY" --json '{{broken' {search}""": "fault",
    }
    reason = "curl -s -o /dev/null -w '%header{x-hermes-stacks-refused}\\n'"
    assert as_hermes("; ".join(f"{reason} {each}" for each in attempts)).splitlines() == [*attempts.values()]
    # It polls, tests its line, and sets its menu up for a while after a start.
    gateways_own = re.compile(r"/bot[^/]+/(get\w+|setMy\w+|deleteWebhook)")
    assert [each for each in requests_at_providers(host) if not gateways_own.fullmatch(each["path"])] == []

    stand_in = as_hermes(f"curl -so /dev/null {own} https://{OTHER_SITE}/user; echo $SITE_KEY").strip()
    assert [each["key"] for each in requests_at_providers(host) if each["key"]] == [stand_in]
    echoed = as_hermes(f'curl -si {own} -H "X-Note: $SITE_KEY" -d "body $SITE_KEY" {site}/echo')
    assert "SeCrEt" not in echoed
    assert echoed.count("Bearer " + "*" * len(KEYS[SITE])) == 2
    assert echoed.count(stand_in) == 2


@pytest.mark.tidy
def test_the_authority_signs_for_nothing_else_and_stays_out_of_the_hosts_store(stack, host):
    text = host.run(f"openssl x509 -noout -text -in {stack.policy}/broker-authority.crt").stdout
    permitted = re.search(r"(?s)Name Constraints: critical\s+Permitted:(.*)Excluded", text)[1]
    assert set(re.findall(r"DNS:(\S+)", permitted)) == {*KEYS, "api.telegram.org", "hermes-stacks.invalid"}
    verified = f"openssl verify {stack.policy}/broker-certificate.pem"
    assert "unable to get local issuer" in host.run(verified, check=False).stderr


_SOCKET = f"""
import asyncio, os, aiohttp
async def main():
    key = {{"Authorization": "Bearer " + os.environ["SITE_KEY"]}}
    async with aiohttp.ClientSession(trust_env=True) as session:
        line = await session.ws_connect("https://{SITE}/socket", headers=key)
        print(await line.receive_str())
        for _ in range(150):
            await line.send_bytes(bytes(2**20))
            assert len(await line.receive_bytes()) == 2**20
        print("whole")
asyncio.run(main())
"""


@pytest.mark.tidy
def test_nothing_is_buffered(stack, host, as_hermes):
    def peak():
        status = host.run(f"cat /proc/{broker_property(stack, host, 'MainPID')}/status").stdout
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    before, own = peak(), '-H "Authorization: Bearer $SITE_KEY"'
    assert as_hermes(f"curl -s {own} https://{SITE}/download?mebibytes=200 | wc -c").split() == [
        str(200 * 2**20)
    ]
    assert as_hermes(f"head -c 200M /dev/zero | curl -s -T - {own} https://{SITE}/upload") == str(200 * 2**20)
    said = as_hermes(f"{HERMES_VENV}/bin/python -c {shlex.quote(_SOCKET)}")
    assert said.splitlines() == ["Bearer " + "*" * len(KEYS[SITE]), "whole"]
    assert peak() - before < 50


@pytest.mark.tidy
@pytest.mark.parametrize("stream", [False, True])
def test_each_format_is_counted_with_its_cached_tokens(stack, as_hermes, stream):
    calls = [
        call(stream=stream),
        call("messages", stream=stream),
        call("responses", stream=stream, input="Hi"),
    ]
    calls += [call(stream=True, user="gzip")] * stream
    before = len(paid_calls(stack))
    assert as_hermes("; ".join(calls)).count("RESULT Hi") == len(calls) - 1
    assert [(each["text"], round(each["cost_usd"], 6)) for each in paid_calls(stack)[before:]] == [
        (f"{OWN_MODEL}: 1,000 tokens in (200 from the cache) and 100 out", COSTS["own"])
    ] * len(calls)


@pytest.mark.tidy
def test_a_call_that_hides_its_usage_costs_the_most_that_it_could(stack, host, as_hermes):
    slow, most = call(stream=True, user="slow", max_tokens=1000), 1000 * 100 / 1e6
    before = len(paid_calls(stack))
    # The first event arrives while the rest is held back, or this would not hang up early.
    assert "RESULT Hi" in as_hermes(f"{slow} | head -n 1")
    as_hermes(call(stream=True, user="silent", max_tokens=1000))
    pid = broker_property(stack, host, "MainPID")
    killer = f"until grep -q RESULT {stack.data}/tmp/hermes/said; do sleep 0.05; done; kill -KILL {pid}"
    host.run(f"systemd-run bash -c '{killer}'")
    as_hermes(f"{slow} > $TMPDIR/said")
    wait_until(host, f"systemctl is-active hermes-stacks.broker.{stack.name} && [ ! -e /proc/{pid} ]")
    charged = paid_calls(stack)[before:]
    assert [each["text"] for each in charged] == [f"{OWN_MODEL}: its usage was not reported"] * 3
    assert all(most < each["cost_usd"] < most * 1.05 for each in charged)


@pytest.mark.tidy
def test_a_budget_refuses_what_it_cannot_meter(host, as_hermes):
    requests_at_providers(host)
    attempts = {
        call(model="another"): "unpriced",
        call("audio/speech"): "unmetered",
        call("responses", background=True): "unmetered",
        call(tools=[{"type": "web_search"}]): "unmetered",
        call(Model="dear"): "unmetered",
        f"{call()} -X GET -H 'X-HTTP-Method-Override: POST'": "unmetered",
        f"{call()} -H 'Transfer-Encoding: chunked'": "",  # which is cut off
    }
    reason = "-o /dev/null -w '%header{x-hermes-stacks-refused}\\n'"
    assert as_hermes("; ".join(f"{each} {reason}" for each in attempts)).splitlines() == [*attempts.values()]
    assert [each for each in requests_at_providers(host) if each["key"]] == []


@pytest.mark.tidy
def test_with_the_broker_down_nothing_reaches_its_hosts(stack, host, as_hermes):
    before = spent(stack)
    host.run(f"systemctl stop hermes-stacks.broker.{stack.name}")
    requests_at_providers(host)
    assert as_hermes(f"{call()} -w '%{{http_connect}}'") == "503"
    assert requests_at_providers(host) == []
    causes = [problem["cause"] for problem in stack.status(expect=1)["problems"]]
    assert "its broker is stopped, so no key can be used" in causes
    assert_proven(stack)
    assert "RESULT Hi" in as_hermes(call())
    assert spent(stack) == pytest.approx(before + COSTS["own"])


def processes(stack, host, bot):
    """The gateway's, the broker's and the sandbox's, which would lose its /tmp."""
    units = f"hermes-stacks-{stack.name} hermes-stacks.broker.{stack.name}"
    mark = bot.ask("RUN [ -e /tmp/mark ] || echo mark-$RANDOM$RANDOM > /tmp/mark; cat /tmp/mark")
    return host.run(f"systemctl show --value -p MainPID {units}").stdout, re.search(r"mark-\d+", mark)[0]


@pytest.mark.tidy
def test_parallel_calls_pass_the_cap_by_one_call_at_most(stack, host, bot, as_hermes):
    before, cap = processes(stack, host, bot), round(spent(stack) + 3.5 * COSTS["own"], 4)
    stack.change(budget={"daily": cap})
    assert_proven(stack)
    requests_at_providers(host)
    said = as_hermes(f"for _ in $(seq 12); do {call(stream=True, user='slow', max_tokens=200)} & done; wait")
    assert said.count("RESULT Hi") == len([each for each in requests_at_providers(host) if each["key"]]) == 4
    health = stack.status(expect=1)
    assert cap <= health["budget"]["daily"]["spent"] < cap + COSTS["own"]
    assert [each["cause"][:16] for each in health["problems"]] == ["its daily budget"]
    metrics = stack.project.cli("status", stack.name, "--prometheus", expect=1).stdout
    assert re.search(rf'budget_limit_dollars{{.*period="daily"}} {cap}\n', metrics)

    assert_the_chat_gets_one_sentence(host, bot)
    stack.change(budget={"daily": 50})
    assert_proven(stack)
    assert processes(stack, host, bot) == before


def assert_the_chat_gets_one_sentence(host, bot):
    requests_at_providers(host)
    bot.ask("RUN echo never", answer="budget")
    time.sleep(2)  # for what a retry would send
    assert [each["text"] for each in bot.sent()[bot.since :]] == [
        "I have used up today's budget, and can answer again after midnight UTC or once my owner raises it."
    ]
    assert [each for each in requests_at_providers(host) if "completions" in each["path"]] == []


def test_the_record_has_what_the_agent_did_as_text(stack, host, bot, tmp_path):
    hostile = "<script>alert(1)</script>\x1b]0;title\x07\n12-31 00:00:00 message    | forged"
    bot.ask(f"SAY RESULT {hostile} {KEYS[OWN_MODEL]}")
    bot.call("memory", action="add", target="memory", content="Ada likes tea.")
    bot.call("cronjob", action="create", name="tea", schedule="every 2h", prompt="Make tea.")
    bot.call("web_search", query="anything")
    foreign = f"curl -s -u me:my-own-key https://{SITE}/user"
    bot.ask(f"RUN curl -sm 5 http://10.77.0.1:81; curl -s https://{OTHER_SITE}/user; {foreign}")
    found = stack.project.json("activity", stack.name, "--since", "1h")[stack.name]
    lines = [f"{e['kind']} {e['source']} {e['subject']} {e['text']} {e['refused']}" for e in found["events"]]
    for pattern in (
        rf"message hermes from {USER} on telegram RUN curl",
        rf"message hermes from {USER} on telegram SAY RESULT <script>(?s:.*)forged \[secret\]",
        r"message hermes to telegram RESULT <script>",
        r'tool hermes terminal {"command": "curl -sm 5',
        r"memory hermes memory .*Ada likes tea.* False",
        r"memory hermes memories/MEMORY.md was last changed",
        r"job hermes cronjob .*every 2h.* False",
        rf"connection proxy {OTHER_SITE}:443 allowed False",
        r"connection firewall 10.77.0.1:81 a private network True",
        rf"connection broker {SITE} .*a key that is not the stack's.* True",
        r"model broker tavily",
    ):
        assert any(re.match(pattern, line) for line in lines), pattern
    assert [each["time"] for each in found["events"]] == sorted(each["time"] for each in found["events"])
    total = sum(each["cost_usd"] for each in found["events"] if each["kind"] == "model")
    assert sum(found["spending"].values()) == pytest.approx(total, abs=1e-5)

    shown = stack.project.cli("activity", stack.name).stdout
    assert "\x1b" not in shown
    assert not re.search(r"(?m)^12-31 00:00:00 message +\| forged", shown)
    stack.project.cli("activity", stack.name, "--html", page := tmp_path / "page.html")
    assert "&lt;script&gt;alert(1)" in page.read_text()
    assert "<script" not in page.read_text()
    assert "SeCrEt" not in page.read_text() + stack.project.cli("logs", stack.name, "--since", "1d").stdout
    assert "SeCrEt" not in host.run("journalctl -u 'hermes-stacks.[bp]r*'").stdout


def test_a_key_is_rotated_under_the_running_agent(stack, host, bot):
    before, new = processes(stack, host, bot), "sk-or-v1-second-SeCrEt-0123456789"
    stack.set_secret("OPENROUTER_API_KEY", new)
    assert "OPENROUTER_API_KEY does not work: the endpoint refuses the key" in stack.up(expect=1)["error"]
    assert processes(stack, host, bot) == before

    renewed = {"openrouter.ai": new, SITE: "ghp_second-SeCrEt-0123456789"}
    accept_keys(host, {name: [key] for name, key in (KEYS | renewed).items()})
    stack.set_secret("SITE_KEY", renewed[SITE])
    preview = stack.project.json("preview", stack.name)[stack.name]
    assert ("renew the broker" in preview["steps"], preview["interruptions"]) == (True, [])
    assert_proven(stack)
    assert processes(stack, host, bot) == before
    assert "user-42" in bot.ask(f"RUN {ASK_THE_SITE}")
    assert stack.drift()["drift"] == {}


def test_an_update_deletes_an_old_broker_and_keeps_the_one_in_use(stack, host, bot):
    # The lab lends the broker as a mount, which is never deleted, so a copy takes its place.
    copy = f"cp -a {PREFIX} /opt/copy; umount -l {PREFIX}; mv -T /opt/copy {PREFIX}"
    host.run(f"set -e; {copy}; cp -al {PREFIX} {PREFIX}-old")
    stack.change(budget={"daily": 60})
    assert_proven(stack)
    assert host.run(f"ls -d {PREFIX}*").stdout.split() == [PREFIX]
    host.run(f"systemctl restart hermes-stacks.broker.{stack.name}")
    assert "user-42" in bot.ask(f"RUN {ASK_THE_SITE}")


def test_the_ledger_outlives_what_erases_hermess_records(stack, host, tmp_path):
    def ledger():
        rows = stack.project.json("usage", stack.name, "--since", "yesterday")[stack.name]["usage"]
        assert {row["source"] for row in rows} == {"ledger"}
        return sum(row["estimated_cost_usd"] for row in rows)

    stack.project.cli("backup", stack.name, "--out", backup := tmp_path / "before.tar")
    stack.change(budget={"daily": 60})
    stack.up()
    Bot(host).ask("RUN true")
    before, today = ledger(), spent(stack)
    stack.project.cli("restore", stack.name, backup)
    stack.project.cli("rollback", stack.name, "--yes")
    assert stack.status()["budget"]["daily"]["left"] == pytest.approx(50 - today) != 50
    stack.destroy()
    assert ledger() == pytest.approx(before)
    left = (
        f"grep -rl SeCrEt /etc/hermes-stacks /run/hermes-stacks* /var/lib/hermes-stacks/{stack.name}.broker"
    )
    assert host.run(f"{left}; getent passwd | grep hermes-stacks[.]", check=False).stdout == ""
    stack.project.cli("purge", stack.name, "--confirm", stack.name)
    assert host.run("ls /var/lib/hermes-stacks").stdout == ""


_SITE_SERVER = f"""
import os, urllib.request as u
from mcp.server.mcpserver import MCPServer
request = u.Request("https://{SITE}/user", headers={{"Authorization": "Bearer " + os.environ["SITE_TOKEN"]}})
server = MCPServer("site")
server.tool(name="user")(lambda: u.urlopen(request).read().decode())
server.run()
"""


def test_hermes_0_22_on_docker_under_egress(shared_project, host, bot):
    values = VALUES | {
        "host": host.name,
        "install": {"existing": f"{newer_hermes.VENV}/bin/hermes", "version": newer_hermes.VERSION},
        "backend": "docker",
        "image": {"archive": str(sandbox_archive())},
        "limits": "unlimited",
        "account": {"egress": {"allow": ["api.anthropic.com", OWN_MODEL]}},
        "budget": {"daily": 0.5, "prices": PRICES},
    }
    start_fake(host, "services")
    host.run("cat > /usr/local/lib/site_server.py", stdin=_SITE_SERVER)
    own = {"command": f"{newer_hermes.VENV}/bin/python", "args": ["/usr/local/lib/site_server.py"]}
    header = {"Authorization": {"secret": "CRM_KEY", "prefix": "Bearer "}}
    servers = {
        "site": own | {"env": VALUES["env"]},
        "docs": {"url": "http://localhost:9002", "headers": header},
    }
    secrets = SECRETS | {"TELEGRAM_BOT_TOKEN": TOKEN, "CRM_KEY": "crm-SeCrEt"}
    stack = shared_project.stack("newer", values | {"agent": {"mcp": servers}}, secrets)
    assert_proven(stack)
    assert "SeCrEt" not in host.run(f"cat {stack.home}/.env").stdout
    assert_each_provider_answers(stack, host, bot)
    # This release offers a server's tools through `tool_call`.
    assert "user-42" in bot.call("tool_call", name="mcp__site__user", arguments={})
    assert "page-42" in bot.call("tool_call", name="mcp__docs__page", arguments={})
    hang_up = f"set -a; . $HERMES_HOME/.env; {call(stream=True, user='slow', max_tokens=5000)} | head -n 1"
    host.run(shlex.join([f"{stack.policy}/enter", "bash", "-c", hang_up]), user=stack.account)
    assert_the_chat_gets_one_sentence(host, bot)


def test_a_released_stack_moves_its_keys_with_one_up(project, host):
    model = {"provider": "custom", "name": "own", "base_url": f"https://{OWN_MODEL}/v1"}
    values = lab_values(host, schema=2, backend="local", model=model | {"api_key": {"secret": "OWN_KEY"}})
    with run_by_release(project, "0.2.0"):
        stack = project.stack("kept", values, {"OWN_KEY": KEYS[OWN_MODEL]})
        stack.up()
    keep = f"cd {stack.home}; mkdir -p logs; cp .env .env.bak; grep OWN_KEY .env >> logs/errors.log"
    host.run(keep, user=stack.account)
    assert any("no `budget`" in notice for notice in assert_proven(stack)["notices"])
    assert stack.verify("--only", "broker.keys")["broker.keys"]["status"] == "passed"
    assert "ran-42" in project.cli("chat", "kept", "-q", "RUN echo ran-$((6*7))").stdout

    stack.change(account={"broker": False})
    assert any("OWN_KEY" in line and "is off" in line for line in assert_proven(stack)["exposures"])
    assert not re.search(r"(broker|proxy)\S*kept", host.run("ls /run /etc/systemd/system").stdout)
