"""The agency guide's commands as they are written, and what can go wrong with its clients on any day."""

import csv
import json
import re
import shutil
import socket
import time
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import pexpect
import pytest

from tests.docs.guides import put_on_path, run_section
from tests.lab import CONTROLLER_ADDRESS, HERMES, start_host
from tests.support import Project, Sabotage, Stack
from tests.support.agent import MODEL, start_fake_model, wait_until
from tests.support.bot import TELEGRAM, TOKEN, USER, Bot, add_telegram, lent_wheels, start_fake_telegram
from tests.support.receivers import eventually, fake_receiver, ntfy_server
from tests.support.terminal import assert_shell_is_in_the_live_sandbox, exit_code, on_terminal

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

KEYS = {"MODEL_KEY": "first/SeCrEt", "NEW_MODEL_KEY": "second-SeCrEt", "DORAS_KEY": "doras-SeCrEt"}
NAMES = ["acme", "bravo", "carol", "dora", "emil", "fritz"]
KEYED_MODEL = MODEL | {"api_key": {"secret": "OPENROUTER_API_KEY"}}
# The lab has no registry or provider, and may have no cgroup v2. tests/stacks/test_agency.py has the engines.
FOR_THE_LAB = f"""
cat > stacks/presets/base.yaml <<'END'
config:
  hermes:backend: bubblewrap
  hermes:install: {{existing: {HERMES}, version: "0.19.0"}}
END
sed -i '/limits:/d; /hermes:model/d' stacks/presets/agency.yaml
echo '  hermes:model: {json.dumps(KEYED_MODEL)}' >> stacks/presets/agency.yaml
sed -i 's/monthly: 100/&, prices: {{fake: {{input: 1, output: 1}}}}/' stacks/presets/agency.yaml
"""
PLAIN = """config:
  hermes:extends: [agency]
  hermes:backend: local
  hermes:account: {isolated: false, egress: null}
"""
SABOTAGE = [
    Sabotage(
        "alerts.receivers",
        "a URL that Apprise does not know",
        "sed -i 's,ntfy://,nfty://,' $policy/alerts-secrets",
        saves="$policy/alerts-secrets",
        finding="not one URL that Apprise knows",
    ),
    Sabotage(
        "alerts.watching",
        "a suspended watcher",
        "pkill -STOP -f 'alerts --watc[h]'; touch -d '1 hour ago' /run/hermes-stacks.alerts/acme.json",
        "touch /run/hermes-stacks.alerts/acme.json; pkill -CONT -f 'alerts --watc[h]'",
        finding="have not looked at it for 60 minutes",
    ),
]


def guide(project, heading, between=""):
    return run_section(project, "agency", heading, between)


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=lent_wheels()) as started, started.alias("gw1"):
        add_telegram(started)
        started.at_boot(f"printf '%s\\n' {' '.join(KEYS.values())} > /run/model-key")
        start_fake_model(started)
        start_fake_telegram(started)
        yield started


@pytest.fixture(scope="module")
def ntfy():
    with ntfy_server(CONTROLLER_ADDRESS) as server:
        yield server


@pytest.fixture(scope="module")
def monitor():
    with fake_receiver(CONTROLLER_ADDRESS) as server:
        yield server


@pytest.fixture(scope="module")
def agency(shared_project, host, ntfy):
    project = shared_project
    project.environment |= KEYS | {"ALERT_URL": ntfy.url}
    put_on_path(project)
    said = guide(project, "From nothing to three clients", FOR_THE_LAB)
    assert re.search(r"(?s)3 ok\n\nNot covered, for all 3 stacks:.*acme +ALERT_URL +ntfy +sent", said)
    assert said.count("can use them at their hosts: OPENROUTER_API_KEY") == 1
    assert [each["title"] for each in ntfy.messages()] == ["A test of the alerts of acme"]
    project.root /= "agency"
    return project


@pytest.fixture(scope="module")
def clients(agency, ntfy, monitor):
    """The guide's three, and three more."""
    stacks = {name: Stack(agency, name) for name in NAMES}
    (agency.root / "stacks/presets/plain.yaml").write_text(PLAIN)
    for name in NAMES[3:]:
        agency.cli("new", name, "--from", "client", "--host", "gw1", *["--telegram", USER] * (name == "emil"))
        stacks[name].change(extends=["plain"])
        stacks[name].set_secret("OPENROUTER_API_KEY", KEYS["DORAS_KEY" if name == "dora" else "MODEL_KEY"])
        stacks[name].set_secret("ALERT_URL", ntfy.url)
    stacks["dora"].change(alerts={"heartbeat": {"secret": "PING_URL"}})
    stacks["dora"].set_secret("PING_URL", f"http://{monitor.place}/ping-SeCrEt")
    stacks["emil"].change(settings={"platforms": {"telegram": TELEGRAM}})
    stacks["emil"].set_secret("TELEGRAM_BOT_TOKEN", TOKEN)
    stacks["fritz"].change(account={"limits": {"disk": "64MiB"}})
    agency.cli("up", *NAMES[3:], "--yes")
    return SimpleNamespace(**stacks)


def ask(host, stack, text):
    """Through the API, with the key and the port that the stack chose."""
    variables = f"set -a; . {stack.home}/.env"
    request = (
        '-H "Authorization: Bearer $API_SERVER_KEY" --json @- 127.0.0.1:$API_SERVER_PORT/v1/chat/completions'
    )
    body = json.dumps({"model": "hermes", "messages": [{"role": "user", "content": text}]})
    return host.run(f"{variables}; curl -sS -m 120 {request}", stdin=body).stdout


def problems(row):
    return " ".join(f"{each['cause']}: {each['fix']}" for each in row["problems"])


def follow_fix(project, row):
    """The last command that the first problem names."""
    project.cli(*re.findall(r"`hermes-stacks ([^`]+)`", row["problems"][0]["fix"])[-1].split())


def until_status(stack, holds, seconds=90):
    deadline = time.monotonic() + seconds
    while not holds(row := stack.status(expect=None)):
        assert time.monotonic() < deadline, row
        time.sleep(1)


def told(ntfy, title):
    """The texts of the alerts whose title ends so, by stack."""
    found = {}
    for each in (each for each in ntfy.messages() if each["title"].endswith(title)):
        found.setdefault(each["title"].split()[0], []).append(each["message"])
    return found


@pytest.mark.tidy
def test_when_an_alert_comes(agency, clients, host):
    assert "RESULT" in ask(host, clients.acme, "RUN true")
    said = guide(agency, "When an alert comes")
    assert re.search(
        r"acme +ok +running +api +accepted +#\d, .* (just now|1m ago) +- +[\d.]+/[\d.]+[GT] +0\.\d/", said
    )
    assert re.search(r"acme +fake +[1-9]\d* +[1-9]\d*00 ", said)
    assert "the broker's own counts" in said
    assert re.search(r"acme .* of \$10.00 today", said)


@pytest.mark.tidy
def test_five_clients_break_in_five_ways_and_recover(agency, clients, host, ntfy, monitor, tmp_path):
    carol, emil, fritz = clients.carol, clients.emil, clients.fritz
    ntfy.forget()
    assert "RESULT" in Bot(host).ask("RUN true")
    host.run("echo other > /run/bot-token; sed -i /doras/d /run/model-key")
    host.run("kill -STOP $(systemctl show --value -p MainPID hermes-stacks-bravo)")
    host.run(f"cat /dev/zero > {fritz.workspace}/big", user=fritz.account, check=False)
    script = f"printf 'the ledger \\033[2Jis locked by {KEYS['MODEL_KEY']}' >&2; exit 3"
    host.run(
        f"mkdir -p {carol.home}/scripts; cat > {carol.home}/scripts/sync.sh", user=carol.account, stdin=script
    )
    create = ["cron", "create", "every 1h", "--name", "sync", "--script", "sync.sh", "--no-agent"]
    job = re.search(r"job: (\w+)", agency.cli("hermes", "carol", "--", *create).stdout)[1]
    agency.cli("hermes", "carol", "--", "cron", "run", job, expect=None)
    for stack in (carol, emil):
        until_status(stack, lambda row: row["problems"])

    # Another unit takes the watch over. tests/hosts/test_alerts.py has the waits.
    host.run("systemctl restart 'hermes-stacks.alerts.*'")
    bare = Project(tmp_path / "agency", PATH="/usr/bin:/bin")  # with no engine, state or key
    shutil.copytree(agency.root / "stacks", bare.root / "stacks", dirs_exist_ok=True)
    rows = bare.json("status", "--all", expect=1)
    assert {name: (row["state"], len(row["problems"])) for name, row in rows.items()} == {
        "acme": ("running", 0),
        "bravo": ("down", 1),
        **dict.fromkeys(NAMES[2:], ("running", 1)),
    }
    assert "is suspended" in problems(rows["bravo"])
    assert re.search(r"job 'sync' failed .*the ledger.*is locked by \[secret\]", problems(rows["carol"]))
    assert re.search(r"refuses the key .*secret set dora OPENROUTER_API_KEY", problems(rows["dora"]))
    assert re.search(r"telegram refuses .*secret set emil TELEGRAM_BOT_TOKEN", problems(rows["emil"]))
    assert re.search(rf"{fritz.workspace} is \d+% full.*account.limits.disk", problems(rows["fritz"]))
    table = bare.cli("status", "--all", expect=1).stdout
    assert re.findall(r"(?m)^\w+ +(ok|failed) ", table) == ["ok", *["failed"] * 5]
    assert table.count("fix: ") == 5
    metrics = bare.cli("status", "--prometheus", expect=1).stdout
    assert re.findall(r'hermes_stack_ok{project="agency",stack="\w+"} (\d)', metrics) == list("100000")
    assert "SeCrEt" not in bare.transcript

    eventually(lambda: len(told(ntfy, "has a problem")) == 5, 180)
    for name, (text,) in told(ntfy, "has a problem").items():
        (problem,) = rows[name]["problems"]
        assert (problem["cause"][:20] in text, problem["fix"] in text) == (True, True)
        assert "SeCrEt" not in text
    assert "/ping-SeCrEt" in monitor.beats

    host.run(f"echo {TOKEN} > /run/bot-token; printf '\\n{KEYS['DORAS_KEY']}' >> /run/model-key")
    host.run(f"echo true > {carol.home}/scripts/sync.sh")
    agency.cli("shell", "fritz", "--", "rm", "big")
    for name in ("bravo", "carol"):
        follow_fix(agency, rows[name])
    agency.cli("restart", "emil")
    until_status(carol, lambda row: not row["problems"])
    agency.cli("status")
    eventually(lambda: told(ntfy, "is well again").keys() >= set(NAMES[1:]), 180)
    assert [len(told(ntfy, "is well again")[name]) for name in ("emil", "fritz")] == [1, 1]


@pytest.mark.tidy
def test_a_key_that_is_accepted_may_still_fail_every_turn(agency, clients, host):
    ask(host, clients.dora, "FAIL")
    row = clients.dora.status(expect=1)
    assert (row["model"], "failed the last turn" in problems(row)) == ("accepted", True)
    assert "RESULT" in ask(host, clients.dora, "RUN true")
    clients.dora.status()


@pytest.mark.tidy
def test_an_administrators_slips_are_no_all_clear(agency, clients, host):
    acme, jobs = clients.acme, f"{clients.acme.home}/cron/jobs.json"
    host.run(
        f"chown root: /var/lib/hermes-stacks/acme/workspace; echo '{{' | runuser -u hermes-acme tee {jobs}"
    )
    host.run("systemctl disable hermes-stacks-acme; systemctl stop hermes-stacks.proxy.hermes-acme")
    assert "nothing ran" in ask(host, acme, "RUN true")
    found = problems(acme.status(expect=1))
    for words in ("workspace is closed", "jobs.json is damaged", "after a reboot", "proxy is stopped"):
        assert words in found

    host.run(f"rm {jobs}; chown hermes-acme: /var/lib/hermes-stacks/acme/workspace; chmod 700 /usr/bin/bwrap")
    found = problems(acme.status(expect=1))
    host.run("chmod 755 /usr/bin/bwrap")
    assert "its sandbox runs no command" in found
    acme.up()
    acme.status()

    host.run("chmod 755 /var/lib/hermes-stacks/dora/account")
    agency.cli("verify", "dora", "--only", "host.folders", "--html", "dora.html", expect=1)
    host.run("chmod 700 /var/lib/hermes-stacks/dora/account")
    assert "In doubt" in (agency.root / "dora.html").read_text()
    assert "hermes:settings" in agency.cli("hermes", "dora", "--", "config", "set", "a", "b", expect=2).stderr


@contextmanager
def stack_file(project, name, text):
    path = Stack(project, name).file
    before = path.read_text() if path.exists() else None
    path.unlink() if text is None else path.write_text(text)
    try:
        yield
    finally:
        path.unlink() if before is None else path.write_text(before)


@pytest.mark.tidy
def test_a_dead_host_delays_no_other_and_no_stack_is_forgotten(agency, clients):
    with socket.create_server((CONTROLLER_ADDRESS, 0)) as silent:
        address = f"{CONTROLLER_ADDRESS}:{silent.getsockname()[1]}"
        far = f"config: {{hermes:backend: local, hermes:host: '{address}'}}"
        with (
            stack_file(agency, "far", far),
            stack_file(agency, "dora", None),
            on_terminal(agency, "status") as terminal,
        ):
            terminal.expect("fritz.*dora:.*without a stack file.*Waiting for")
            silent.close()  # only now does ssh give up
            terminal.expect("far .*unknown.*Cannot reach")
            assert exit_code(terminal) == 1


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(clients, host, sabotage):
    sabotage.assert_caught(clients.acme, host)


@pytest.mark.tidy
def test_an_agent_can_neither_read_nor_stop_its_alerts(clients, host):
    dora, watcher = clients.dora, int(host.run("pgrep -of 'alerts --watc[h]'").stdout)
    for attempt in (
        f"cat {dora.policy}/alerts-secrets",
        "systemctl stop hermes-stacks.alerts.dora",
        f"kill {watcher}",
    ):
        assert re.search(
            "denied|not permitted|authentication", host.run(attempt, user=dora.account, check=False).stderr
        )
    assert not re.search("ALERT_URL|PING_URL", host.run(f"cat {dora.home}/.env").stdout)


@pytest.mark.tidy
def test_rotate_a_key(agency, clients, host):
    old = agency.execute(["sh", "-c", "hermes-stacks secret get acme API_SERVER_KEY | sha256sum"]).stdout
    host.run(f"echo 'was first%2FSeCrEt' >> {clients.acme.home}/logs/mcp-stderr.log", user="hermes-acme")
    assert re.search(r"acme +ok +running +api +accepted", guide(agency, "Rotate a key"))
    key = (agency.root / ".keys/for-acme.txt").read_text().strip()
    assert agency.execute(["sh", "-c", "sha256sum < .keys/for-acme.txt"]).stdout != old
    assert f'API_SERVER_KEY="{key}"' in host.run(f"cat {clients.acme.home}/.env").stdout.split()
    assert "second-SeCrEt" in host.run("cat /run/hermes-stacks.broker.acme/settings.json").stdout
    assert "RESULT" in ask(host, clients.acme, "RUN true")
    assert "mcp     | was [secret]" in agency.cli("logs", "acme", "--since", "1h").stdout


@pytest.mark.tidy
def test_a_client_complains(agency, clients, host, ntfy):
    before = told(ntfy, "has a problem").get("acme")
    ask(host, clients.acme, "RUN touch evidence; curl -s http://elsewhere.test")
    said = guide(agency, "A client complains")
    for words in (
        "acme systemd | Started",
        "elsewhere.test",
        "No scheduled jobs",
        "evidence",
        "RESULT Are you there?",
    ):
        assert words in said
    assert re.search("is running again.*is paused.*is running", said, re.DOTALL)
    assert told(ntfy, "has a problem").get("acme") == before


@pytest.mark.tidy
def test_at_the_end_of_the_month(agency, clients, host):
    ask(host, clients.acme, "RUN true")
    guide(agency, "At the end of the month")
    with (agency.root / "usage.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["stack"] == "acme"]
    query = "select sum(input_tokens) from session_model_usage"
    count = f"import sqlite3; print(*sqlite3.connect('state.db').execute('{query}'))"
    counted = host.run(f'cd {clients.acme.home}; python3 -c "{count}"', user="hermes-acme").stdout
    assert 0 < int(counted.strip("(,)\n")) <= sum(int(row["input_tokens"]) for row in rows)  # titles cost too
    assert "Spending by day" in (agency.root / "acme-activity.html").read_text()
    page = (agency.root / "acme.html").read_text()
    for words in (
        "acme is proven",
        "✓ Yes",
        "No backups are scheduled",
        "Whoever has the key to its API",
        "<svg",
        "never sees them: OPENROUTER_API_KEY",
        "capped at $10.00 a day and $100.00 a month",
        "within three minutes, through ntfy",
    ):
        assert words in page
    assert (agency.root / "acme.tar").exists()


@pytest.mark.tidy
def test_following_logs_on_a_terminal(agency, clients, host):
    bravo = clients.bravo
    log, forged = f"{bravo.home}/logs/agent.log", f"\x1b[2J\x1b[1A\rover {KEYS['MODEL_KEY']} {'x' * 150}end"
    with on_terminal(agency, "logs", "bravo", "carol", "-f", "-n", "1") as terminal:
        terminal.expect(r"bravo \w+ +\|")
        host.run(
            f"cat >> {log}; mv {log} {log}.1; echo rotated > {log}", user=bravo.account, stdin=f"{forged}\n"
        )
        terminal.expect(r"(?s)bravo hermes  \| over \[secret\] x+\r\n {29}\| x+.*end.*\| rotated")
        host.run(f"echo 'root only' > /root/own; ln -sf /root/own {bravo.home}/logs/mcp-stderr.log")
        host.run("systemctl reload hermes-stacks-carol")
        terminal.expect(r"carol systemd \| Reload")
        terminal.sendintr()
        assert exit_code(terminal) == 130
    shown = terminal.logfile_read.getvalue()
    assert not re.search("\x1b|\r(?!\n)|root only|SeCrEt", shown)
    wait_until(host, "! pgrep -f 'host_agent[.]server'")
    host.run(f"rm {bravo.home}/logs/mcp-stderr.log")
    until_status(clients.carol, lambda row: not row["problems"])


@pytest.mark.tidy
def test_hermess_own_commands_on_a_terminal(agency, clients, host):
    with on_terminal(
        agency, "hermes", "dora", "--", "auth", "add", "deepseek", "--label", "spare"
    ) as terminal:
        terminal.expect("API key:")
        time.sleep(0.5)  # until it has turned the echo off
        terminal.sendline("typed-SeCrEt")
        assert exit_code(terminal) == 0
    assert "SeCrEt" not in terminal.logfile_read.getvalue()
    assert "typed-SeCrEt" in host.run(f"cat {clients.dora.home}/auth.json", user="hermes-dora").stdout
    with on_terminal(agency, "shell", "dora", "--raw", "--", "printf", r"\033[1m%s", "$TERM") as terminal:
        terminal.expect_exact("\x1b[1m$TERM")
        terminal.expect(pexpect.EOF)


def test_a_pause_outlasts_up_and_a_reboot(agency, clients, host):
    bravo, unit = clients.bravo, "hermes-stacks-bravo"
    assert_shell_is_in_the_live_sandbox(bravo, lambda command: ask(host, bravo, f"RUN {command}"))
    agency.cli("shell", "bravo", "--", "sh", "-c", "sleep 777 > /dev/null 2>&1 &")
    wait_until(host, "pgrep -u hermes-bravo -xf 'sleep 777'")
    agency.cli("pause", *NAMES[1:])
    host.run("! pgrep -u hermes-bravo 'hermes|python|sleep'")
    assert "no live sandbox" in agency.cli("shell", "bravo", "--", "test", "!", "-e", "/tmp/of-bravo").stderr
    assert "nothing: No such file" in agency.cli("shell", "bravo", "--", "nothing", expect=126).stderr
    assert "is paused" in agency.cli("restart", "bravo", expect=1).stderr
    assert "is paused" in agency.cli("chat", "bravo", "-q", "hello", expect=1).stderr
    bravo.change(timeout="7m")
    assert "bravo is paused" in " ".join(bravo.up()["notices"])
    host.reboot()
    host.run(
        f"systemctl start {unit}; ! systemctl is-active {unit} && systemctl is-active hermes-stacks-acme"
    )
    assert bravo.drift()["drift"] == {}
    assert bravo.status()["state"] == "paused"
    assert bravo.verify("--only", "gateway.running")["gateway.running"]["detail"] == "the stack is paused"

    host.run(f"cd {bravo.policy}; cp enter.json /root; echo >> enter.json")
    assert "Nothing was changed" in agency.cli("resume", "bravo", expect=1).stderr
    host.run(f"cat /root/enter.json > {bravo.policy}/enter.json")
    agency.cli("resume", "--all")
    assert "RESULT" in ask(host, bravo, "RUN true")


def test_try_a_change_first(agency, host):
    acme, soul = Stack(agency, "acme"), agency.root / "agents/acme/SOUL.md"
    guide(agency, "Try a change first")
    assert "French" in host.run(f"cat {acme.home}/SOUL.md").stdout

    promoted = soul.read_text()
    soul.write_text("Answer in Latin.")
    assert (
        "the persona: acme-staging has another"
        in acme.pulumi("up", "--yes", "--skip-preview", fails=True).text
    )
    soul.write_text(promoted)
    assert "French" in host.run(f"cat {acme.home}/SOUL.md").stdout


def test_move_a_client(agency, host):
    acme, unit = Stack(agency, "acme"), "hermes-stacks-acme"
    assert "RESULT" in ask(host, acme, "RUN echo kept > note; curl -s http://before.test")
    spent = acme.status()["budget"]["monthly"]["spent"]
    with start_host(prepared=True) as second, second.alias("gw2"):
        start_fake_model(second)
        assert "acme has moved to gw2" in guide(agency, "Move a client")
        assert second.run(f"journalctl -u {unit} | grep -c 'Started {unit}'").stdout == "1\n"
        assert "acme\n" not in host.run("ls /etc/hermes-stacks /var/lib/hermes-stacks").stdout
        assert acme.drift()["drift"] == {}
        row = acme.status()
        assert (row["host"], row["state"], row["budget"]["monthly"]["spent"] >= spent > 0) == (
            "gw2",
            "running",
            True,
        )
        record = agency.cli("activity", "acme").stdout
        assert ("REFUSED before.test" in record, "echo kept" in record) == (True, True)
        assert "kept" in ask(second, acme, "RUN cat note")


def test_a_client_leaves(agency, host):
    assert "RESULT" in ask(host, Stack(agency, "carol"), f"RUN echo mine | tee note # {KEYS['MODEL_KEY']}")
    guide(agency, "A client leaves")
    assert "carol" not in host.run("ls /var/lib/hermes-stacks").stdout
    with zipfile.ZipFile(agency.root / "carol.zip") as export:
        assert export.read("workspace/note") == b"mine\n"
        everything = b"".join(map(export.read, export.namelist()))
    assert b"echo mine | tee note # [secret]" in everything
    assert b"SeCrEt" not in everything
