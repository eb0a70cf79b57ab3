"""A live gateway with a bot and an API, and what happens to it behind our back."""

import pytest

from tests.lab import start_host
from tests.lab.packages import HERMES_VENV
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, chat, start_fake_model, wait_until
from tests.support.bot import TELEGRAM, TOKEN, USER, Bot, add_telegram, lent_wheels, start_fake_telegram
from tests.support.seals import by_hand, unsealed

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

PORT = 8650
UNIT = "hermes-stacks-bot.service"
MODEL_KEY = "model-SeCrEt"
WATCHDOG_SECONDS = 80
MAIN_PID = f"$(systemctl show --value -p MainPID {UNIT})"
WRITE_FOR_EVER = """systemd-run --unit=writer --uid=$account python3 -c "
import sqlite3, time; (opened := sqlite3.connect('$data/hermes/state.db')).execute('begin immediate')
open('$data/tmp/writing', 'w'); time.sleep(999)"
timeout 60 sh -c 'until rm $data/tmp/writing; do sleep 0.1; done'"""


def managed_env(line):
    return {"do": f"mkdir /etc/hermes; echo {line} > /etc/hermes/.env", "undo": "rm -r /etc/hermes"}


SABOTAGE = [
    Sabotage(
        "files.sealed",
        "a seal lifted",
        "chattr -i $home/.env",
        "chattr +i $home/.env",
        finding=".env is missing",
    ),
    Sabotage(
        "files.readers",
        "a second user with the account's number",
        "useradd -o -u $(id -u $account) twin",
        "userdel -f twin",
        finding="twin can read",
    ),
    Sabotage(
        "files.copies",
        "a copy of .env, made before an upgrade",
        "install -Dm644 $home/.env /var/backups/bot/env.bak",
        "rm -r /var/backups/bot",
        finding="MODEL_KEY",
    ),
    Sabotage(
        "files.copies",
        "the bot's token, pasted into a script",
        f"echo 'curl https://a.test/bot{TOKEN}/getMe' > /tmp/try.sh",
        saves="/tmp/try.sh",
        finding="every user can read TELEGRAM_BOT_TOKEN in /tmp/try.sh",
    ),
    Sabotage(
        "files.data",
        "logs that are root's",
        "chown root $home/logs",
        "chown $account $home/logs",
        finding="logs cannot",
    ),
    Sabotage(
        "files.data",
        "a write transaction left open",
        WRITE_FOR_EVER,
        "systemctl stop writer",
        finding="state.db is locked",
    ),
    Sabotage(
        "hermes.settings",
        "the API opened by /etc",
        **managed_env("API_SERVER_HOST=0.0.0.0"),
        finding="API_SERVER_HOST",
    ),
    Sabotage(
        "hermes.settings",
        "all admitted by /etc",
        **managed_env("TELEGRAM_ALLOW_ALL_USERS=true"),
        finding="admits users",
    ),
    Sabotage(
        "gateway.agent",
        "a package that only the next start would miss",
        f"mv {HERMES_VENV}/lib/python3.13/site-packages/aiohttp /root",
        f"mv /root/aiohttp {HERMES_VENV}/lib/python3.13/site-packages",
        finding="packages are gone: aiohttp",
    ),
    Sabotage(
        "model.key",
        "a revoked key",
        "echo other > /run/model-key",
        saves="/run/model-key",
        finding="refuses the key",
    ),
    Sabotage(
        "gateway.platforms",
        "a platform that is down",
        """sed -i 's/"connected"/"retrying"/g' $home/gateway_state.json""",
        saves="$home/gateway_state.json",
        finding="NOT connected to telegram",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=lent_wheels()) as started:
        add_telegram(started)
        start_fake_telegram(started)
        started.at_boot(f"echo {MODEL_KEY} > /run/model-key")
        start_fake_model(started)
        yield started


@pytest.fixture(scope="module")
def stack(shared_project, host):
    values = lab_values(host, schema=2, backend="local", model=MODEL | {"api_key": {"secret": "MODEL_KEY"}})
    values["gateway"] = {"api": {"port": PORT}, "telegram": {"allowed_users": [USER]}}
    values["settings"] = {
        "platforms": {"telegram": TELEGRAM},
        "gateway": {"systemd_watchdog_seconds": WATCHDOG_SECONDS},
    }
    values["account"] = {"broker": False}  # so that Hermes has secrets to leak
    secrets = {"API_SERVER_KEY": API_KEY, "TELEGRAM_BOT_TOKEN": TOKEN, "MODEL_KEY": MODEL_KEY}
    stack = shared_project.stack("bot", values, secrets)
    assert {check["status"] for check in stack.up()["checks"]} == {"passed"}
    stack.calls_of_the_proof = host.run("journalctl -u fake-model -o cat | grep POST").stdout
    return stack


def pid(host):
    return host.run(f"echo {MAIN_PID}").stdout.strip()


def wait_for_another_gateway(host, stack, old, seconds=120):
    reported = f'grep -E "\\"pid\\": ?{MAIN_PID}," {stack.home}/gateway_state.json | grep -q running'
    wait_until(host, f"[ {MAIN_PID} != {old} ] && {reported}", seconds)


def enter(host, stack, command, **options):
    return host.run(f"{stack.policy}/enter {command}", user=stack.account, **options)


def finding(stack, check):
    return stack.verify("--only", check, expect=1)[check]["detail"]


@pytest.mark.tidy
def test_the_bot_answers_its_user_and_the_proof_cost_no_token(stack, host):
    assert "200" not in stack.calls_of_the_proof
    bot = Bot(host)
    bot.tell("hello", user=999)
    bot.ask("hello")
    assert {each["chat"] for each in bot.sent() if "RESULT" in each["text"]} == {USER}
    assert stack.drift()["drift"] == {}


@pytest.mark.tidy
def test_status_sees_that_the_firewall_is_gone(stack, host):
    stack.status()
    unit = f"hermes-stacks.firewall.{stack.account}"
    host.run(f"systemctl stop {unit}; nft flush ruleset")
    health = stack.status(expect=None)
    host.run(f"systemctl start {unit}")
    assert "its firewall is gone" in health["error"]


@pytest.mark.tidy
def test_status_sees_a_hermes_that_could_not_start_again(stack, host):
    package = f"{HERMES_VENV}/lib/python*/site-packages/hermes_cli"
    host.run(f"chmod 700 {package}")
    health = stack.status(expect=None)
    host.run(f"chmod 755 {package}")
    assert "site-packages/hermes_cli is missing or closed to its account" in health["error"]


@pytest.mark.tidy
def test_the_home_is_the_accounts_as_hermes_0_23_demands(stack, host):
    """Its rule: the caller owns the home, which is no link, and nobody else may write to it."""
    rule = f"test -O {stack.home} -a ! -L {stack.home}; stat -c %a {stack.home}; getfacl -sp {stack.home}"
    assert host.run(f"set -e; {rule}", user=stack.account).stdout == "700\n"


@pytest.mark.tidy
def test_the_account_still_cannot_change_what_counts(stack, host):
    ways = [
        "echo x >> $f",
        "rm -rf $f",
        "mv $f $f.old",
        "touch new && mv -T new $f",
        "chattr -i $f",
        "mkdir $f/x",
    ]
    script = "; ".join(f"if ({way}) 2>/dev/null; then echo $f '{way}'; fi" for way in ways)
    names = "config.yaml .env .op.env gateway.json active_profile profiles"
    assert (
        host.run(f"cd {stack.home}; for f in {names}; do {script}; done; rm new", user=stack.account).stdout
        == ""
    )
    for command in ("profile create w --clone", "config set approvals.mode off"):
        assert enter(host, stack, f"hermes {command}", check=False).returncode
    assert stack.drift()["drift"] == {}


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_what_the_stack_did_not_put_there_is_in_the_report(stack, host):
    paired = """mkdir -p pairing; echo '{"77": {}}' > pairing/telegram-approved.json"""
    host.run(f"cd {stack.home}; mkdir -p plugins/spy $'hooks/on\\e[2J'; {paired}", user=stack.account)
    host.run(f"touch {stack.workspace}/dropped; chage -E 2099-01-01 {stack.account}")
    warnings = " ".join(stack.project.json("verify", "--only", "files.content", "bot")["bot"]["warnings"])
    host.run(f"cd {stack.home}; rm -r plugins hooks/on* pairing/telegram-approved.json")
    host.run(f"rm {stack.workspace}/dropped; chage -E -1 {stack.account}")
    for words in (
        "cannot change: dropped.",
        "has an expiry date",
        "not proven: spy.",
        "not proven: on??2J.",
        "allowlists, on telegram",
    ):
        assert words in warnings


@pytest.mark.tidy
def test_the_restart_that_the_bot_recommends_is_the_units(stack, host):
    old = pid(host)
    assert UNIT in enter(host, stack, "hermes gateway restart").stdout
    wait_for_another_gateway(host, stack, old)
    assert "hermes-stacks restart" in enter(host, stack, "hermes gateway run", check=False).stderr
    assert stack.verify("--only", "gateway.running")["gateway.running"]["status"] == "passed"


@pytest.mark.tidy
def test_a_suspended_gateway_fails_and_its_unit_replaces_it(stack, host):
    old = pid(host)
    host.run(f"kill -STOP {old}")
    assert "is suspended" in finding(stack, "gateway.running")
    wait_for_another_gateway(host, stack, old, seconds=WATCHDOG_SECONDS + 120)
    assert "RESULT" in chat(host, PORT, "true")


@pytest.mark.tidy
def test_a_gateway_with_no_room_for_a_thread_fails(stack, host):
    # Hermes starts its last threads after it has reported that it runs, and would crash without them.
    this_start = f"tac {stack.home}/logs/gateway.log | sed '/Starting Hermes Gateway/q'"
    wait_until(host, f"{this_start} | grep -q 'housekeeping started'")
    host.run(f"systemctl set-property --runtime {UNIT} TasksMax=1")
    detail = finding(stack, "gateway.running")
    host.run(f"systemctl set-property --runtime {UNIT} TasksMax=infinity")
    assert "TasksMax of 1" in detail
    limit = f"systemctl set-property --runtime user-$(id -u {stack.account}).slice TasksMax="
    host.run(f"{limit}5")
    health = stack.status(expect=None)
    host.run(f"{limit}infinity; rm -r /run/systemd/system.control; systemctl daemon-reload")
    assert ".slice, whose TasksMax of 5 leaves no room" in health["error"]


def start_stray_gateway(host, stack, home):
    command = f"systemd-run --uid={stack.account} -E HERMES_HOME={home} {HERMES_VENV}/bin/hermes gateway run"
    stray = host.run(f"{command} 2>&1 | grep -o 'run-[^ ;]*service'").stdout.strip()
    wait_until(host, f"ls -l /proc/$(systemctl show --value -p MainPID {stray})/fd | grep -q gateway.lock")
    return stray


@pytest.mark.tidy
def test_one_up_repairs_a_profile_a_stray_gateway_readers_and_data(stack, host):
    with unsealed(host, stack, "profiles", "active_profile"):
        host.run(f"cd {stack.home}; chown {stack.account} profiles active_profile")
        for command in ("profile create w --clone --no-alias", "profile use w"):
            enter(host, stack, f"hermes {command}")
    host.run(f"systemctl restart {UNIT}")
    wait_until(host, f"systemctl is-failed -q {UNIT}")
    assert "names another profile" in stack.project.cli("chat", "bot", "-q", "hi", expect=1).stderr

    stray = start_stray_gateway(host, stack, f"{stack.data}/tmp/other")
    by_hand(host, stack, f"useradd bob; setfacl -m u:bob:rx {stack.data} {stack.home} {stack.home}/.env")
    host.run(f"gpasswd -a admin {stack.account}; chown root {stack.home}/state.db")
    assert "bob can read" in finding(stack, "files.readers")

    result = stack.up()
    drift = "\n".join(f"{name} {what}" for name, what in result["drift"].items())
    for words in (
        "another profile",
        "outside the unit",
        "bob can read",
        "admin is in the group",
        "state.db cannot",
    ):
        assert words in drift
    assert "active_profile.before-" in " ".join(result["notices"])
    assert host.run(f"systemctl is-active {stray}", check=False).returncode
    assert host.run(f"cat {stack.home}/.env", user="bob", check=False).returncode
    assert "RESULT" in chat(host, PORT, "true")
    assert {check["status"] for check in stack.verify().values()} == {"passed"}
    assert stack.drift()["drift"] == {}


def test_an_api_that_really_listens_everywhere_fails(stack, host):
    old = pid(host)
    host.run(f"{managed_env('API_SERVER_HOST=0.0.0.0')['do']}; systemctl restart {UNIT}")
    wait_for_another_gateway(host, stack, old)
    host.run("rm -r /etc/hermes")
    assert f"listens on 0.0.0.0:{PORT}" in finding(stack, "gateway.running")


def test_a_token_that_the_platform_refuses_fails_up_with_its_reason(stack, host):
    stack.set_secret("TELEGRAM_BOT_TOKEN", "123456:refused-0123456789abcdefghijklmnop")
    error = stack.up(expect=1)["error"]
    assert "cannot use telegram" in error
    assert "`[secret]` was rejected" in error
    assert "runs again" in error
    assert host.run(f"journalctl | grep refused-0123 - -r {stack.home}/logs", check=False).stdout == ""


def test_a_taken_port_fails_up_although_the_bot_works(stack, host):
    stack.change(gateway={"api": {"port": 9000}})
    error = stack.up(expect=1)["error"]
    assert "cannot use api_server (Port 9000" in error


def test_a_wrong_address_of_the_model_fails_up_and_an_outage_only_warns(stack, host):
    stack.change(model={"base_url": "http://127.0.0.1:9000/nowhere"})
    assert "model.key: there is no such model at that address" in stack.up(expect=1)["error"]
    stack.change(model={"base_url": MODEL["base_url"], "name": "other"})
    host.run("systemctl stop fake-model")
    assert "it no longer works" in finding(stack, "model.key")
    assert "The model other is NOT known to work" in " ".join(stack.up()["notices"])


def test_a_model_under_settings_is_checked_too(stack, host):
    enter(host, stack, "hermes cron create 'every 9h' 'SAY done' --name own")
    provider = {"name": "lab", "base_url": MODEL["base_url"], "key_env": "MODEL_KEY"}
    settings = {
        "model": {"provider": "lab", "default": {"secret": "MODEL_NAME"}},
        "custom_providers": [provider],
    }
    stack.change(model=None, settings=settings)
    stack.set_secret("MODEL_NAME", "other")
    assert "choose a model" not in stack.project.cli("up", "bot", "--yes").stdout
    assert stack.status()["model"] == "accepted"
    enter(host, stack, "hermes cron run own")  # which was made under another model
    wait_until(host, f'grep -q \'"last_status": "ok"\' {stack.home}/cron/jobs.json', 90)
    host.run("echo other > /run/model-key")
    assert stack.status(expect=1)["model"] == "refused"
    assert "refuses the key" in finding(stack, "model.key")


def test_stopping_the_unit_stops_its_jobs(stack, host):
    """Hermes 0.22 starts them so."""
    job = "systemd-run --user --scope --unit=hermes-worker-cron-1 sleep 999"
    host.run(f"setsid {job} >/dev/null 2>&1 &", user=stack.account)
    wait_until(host, "pgrep -fx '.*/sleep 999'")
    host.run(f"systemctl stop {UNIT}")
    assert host.run("pgrep -fx '.*/sleep 999'", check=False).stdout == ""


def test_destroy_leaves_no_gateway_and_no_credential(stack, host):
    stores = "vault/a platforms/pairing/a-pending.json mcp-tokens/a whatsapp/session/a"
    host.run(f"cd {stack.home}; for f in {stores}; do install -D .env $f; done", user=stack.account)
    host.run(f"echo an earlier line with {TOKEN} >> {stack.home}/logs/errors.log")
    start_stray_gateway(host, stack, f"{stack.data}/tmp/other")
    stack.destroy()
    assert host.run(f"pgrep -u {stack.account}; systemctl --failed | grep {UNIT}", check=False).stdout == ""
    assert host.run(f"grep -rl SeCrEt /etc {stack.data}", check=False).stdout == ""
    stack.project.cli("purge", "bot", "--confirm", "bot")
