"""A live gateway through good and bad updates. Release 0.1.0 makes it."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from tests.lab import sandbox_archive, start_host
from tests.support import lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, asked_throughout, chat, start_fake_model, wait_until
from tests.support.project import COMMAND
from tests.support.release import run_by_release
from tests.support.seals import by_hand

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

PORT = 8650
UNIT = "hermes-stacks-bot.service"
OLD_SETTINGS = "so its secrets and allowlists are still in force"
STEPS = [
    "apply roles",
    "stage files",
    "rehearse",
    "wait for its turn",
    "let turns finish",
    "switch and start",
    "commit",
]
SESSIONS = (
    "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('select count(*) from sessions'))"
)


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        start_fake_model(started)
        yield started


def gateway_values(host, port, **values):
    return lab_values(host, model=MODEL, gateway={"api": {"port": port}}, settings=QUIET, **values)


def pid(host, unit=UNIT):
    return host.run(f"systemctl show --value -p MainPID {unit}").stdout.strip()


def current(host, stack):
    return int(host.run(f"basename $(readlink {stack.policy}/current)").stdout)


def has_secret(host, stack, value):
    """The running gateway has read the file since it was written."""
    script = f"grep -q {value} {stack.home}/.env && [ /proc/{pid(host)} -nt {stack.home}/.env ]"
    return not host.run(script, check=False).returncode


def sessions(host, stack):
    return int(
        host.run(f'python3 -c "{SESSIONS}" {stack.home}/state.db', user=stack.account).stdout.strip("(,)\n")
    )


@contextmanager
def edited(stack, **values):
    before = stack.file.read_text()
    stack.change(**values)
    try:
        yield
    finally:
        stack.file.write_text(before)


def start_up(project, *names):
    pipe = subprocess.PIPE
    options = {"cwd": project.root, "env": project.environment, "text": True, "process_group": 0}
    return subprocess.Popen([COMMAND, "up", *names, "--yes"], stdout=pipe, stderr=pipe, **options)


@pytest.fixture(scope="module")
def upgraded(shared_project, host):
    """Generation 1, whose agent has a note, a memory and a program in its container."""
    values = gateway_values(host, PORT, backend="docker", image={"archive": str(sandbox_archive())})
    values |= {"limits": "unlimited"}
    stack = shared_project.stack("bot", values, {"API_SERVER_KEY": API_KEY, "MODEL_KEY": "first-SeCrEt"})
    with run_by_release(stack.project, "0.1.0"):
        assert "Gateway" in stack.changed_by_up()
    chat(host, PORT, "echo kept > note")
    host.run(f"echo tea > {stack.home}/memories/MEMORY.md", user=stack.account)
    seen = stack.upgrade = SimpleNamespace(sessions_before=sessions(host, stack))
    seen.preview = stack.project.cli("preview", "bot").stdout
    seen.generation, seen.sessions = stack.up()["generation"], sessions(host, stack)
    chat(host, PORT, "touch /usr/local/installed")
    return stack


@pytest.mark.tidy
def test_a_released_gateway_becomes_generation_1(upgraded, host):
    assert "The sandbox is replaced" in upgraded.upgrade.preview
    assert upgraded.upgrade.generation == 1
    assert upgraded.upgrade.sessions == upgraded.upgrade.sessions_before > 0
    assert host.run(f"cat {upgraded.home}/memories/MEMORY.md").stdout == "tea\n"
    assert "kept" in chat(host, PORT, "cat note")
    said = upgraded.project.cli("up", "bot", "--yes").stdout
    assert "(generation 1, unchanged). All" in said
    assert f"checks passed on {time.strftime('%Y-', time.gmtime())}" in said


@pytest.fixture(scope="module")
def stack(upgraded, host):
    """Generation 2, which brought a new key while a turn was running."""
    stack = upgraded
    stack.set_secret("MODEL_KEY", "second-SeCrEt")
    seen = stack.renewal = SimpleNamespace(health=stack.status())
    seen.preview = stack.project.cli("preview", "bot").stdout
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat, host, PORT, "until [ -e go ]; do sleep 0.2; done; rm go; echo finished")
        run = start_up(stack.project, "bot")
        assert any("Letting running turns finish" in line for line in run.stderr)
        time.sleep(2)
        host.run(f"touch {stack.workspace}/go", user=stack.account)
        seen.answer = turn.result()
    seen.said = run.communicate()[0]
    return stack


@pytest.mark.tidy
def test_a_new_key_waits_for_the_running_turn_and_keeps_the_sandbox(stack, host):
    seen = stack.renewal
    assert (seen.health["status"], seen.health["pending"]) == ("pending", ["secrets.MODEL_KEY"])
    assert seen.preview.splitlines()[-4:] == [
        "  ~ secrets.MODEL_KEY",
        "  The gateway restarts, once a running turn has finished.",
        f"  Steps: {', '.join(STEPS)}.",
        "bot: There is no `budget`, so nothing caps what the agent spends on its model.",
    ]
    assert "finished" in seen.answer
    assert "(generation 2, updated)" in seen.said
    assert has_secret(host, stack, "second-SeCrEt")
    assert stack.status()["status"] == "ok"
    assert 'exit_code": 0' in chat(host, PORT, "test -e /usr/local/installed")


def assert_goes_back(stack, host, words, standing):
    files = f"cat {stack.home}/.env {stack.home}/config.yaml {stack.policy}/proven; ls {stack.policy}"
    before, old_pid = host.run(files).stdout, pid(host)
    with asked_throughout(host, PORT) as turns:
        error = stack.up(expect=1)["error"]
    assert words in error
    assert error.endswith(f"Generation 2 {standing}, {OLD_SETTINGS}, not those of the stack file.")
    assert (host.run(files).stdout, current(host, stack)) == (before, 2)
    if standing == "still runs":
        assert (pid(host), [turn for turn in turns if not turn[2]]) == (old_pid, [])
    assert "kept" in chat(host, PORT, "cat note")


@pytest.mark.tidy
def test_an_image_that_cannot_be_pulled_costs_no_answer(stack, host):
    with edited(stack, image={"archive": None, "reference": "localhost:9/no/such:1"}):
        assert_goes_back(stack, host, "cannot be pulled", "still runs")


@pytest.mark.tidy
def test_a_failed_proof_costs_no_answer_and_no_sandbox(stack, host):
    host.run("install -d -m 755 /srv/roots")
    with edited(stack, mounts=[{"source": "/srv/roots", "target": "/mnt/roots", "writable": True}]):
        assert_goes_back(stack, host, "sandbox.mounts: commands cannot write", "still runs")
    assert 'exit_code": 0' in chat(host, PORT, "test -e /usr/local/installed")


@pytest.mark.tidy
def test_a_gateway_that_does_not_come_up_is_replaced_by_the_old_one(stack, host):
    with edited(stack, gateway={"api": {"port": 9000}}):  # the model's
        assert_goes_back(stack, host, "hermes-stacks logs bot", "runs again")
    assert stack.drift(expect=3)["interruptions"] == []  # only the claim has moved


@pytest.mark.tidy
def test_another_hermes_that_fails_gives_the_databases_back(stack, host):
    before = sessions(host, stack)
    with edited(stack, install={"version": "0.22.2"}):
        assert_goes_back(stack, host, "hermes.version", "runs again")
    saved = f"{stack.home}/.saved-databases"
    host.run(f"test -s {saved}/0.19.0/state.db -a -s {saved}/replaced-*/state.db")
    assert sessions(host, stack) >= before


@pytest.mark.tidy
def test_a_change_of_the_host_that_fails_is_taken_back(stack, host):
    with edited(stack, account={"isolated": True, "limits": {"disk": "900000GiB"}}):
        assert_goes_back(stack, host, "too little room", "runs again")
    rules = host.run("nft list ruleset").stdout
    assert "chain account" in rules
    assert f"sport {PORT}" not in rules  # the rule that `isolated` adds


@pytest.mark.tidy
@pytest.mark.parametrize("fate", ["the operator is killed", "the power is cut"])
def test_a_switch_that_is_cut_short_leaves_the_old_generation(stack, host, fate):
    with edited(stack, timeout="7m"):
        run = start_up(stack.project, "bot")
        assert any("Switching the gateway" in line for line in run.stderr)
        switched = f"timeout 60 sh -c 'until grep -q 420 {stack.home}/config.yaml; do sleep 0.02; done'"
        host.run(switched)
        with host.without_power() if "power" in fate else nullcontext() as disk:
            os.killpg(run.pid, signal.SIGKILL)
            run.communicate()
            assert not disk or (disk / stack.policy[1:] / "trial/undo.json").exists()
    host.run(f"timeout 90 sh -c 'while [ -e {stack.policy}/trial ]; do sleep 0.2; done'")
    with asked_throughout(host, PORT):
        assert "420" not in host.run(f"cat {stack.home}/config.yaml").stdout
    assert (current(host, stack), has_secret(host, stack, "second-SeCrEt")) == (2, True)
    stack.project.cli("recover", "bot", "--yes")


@pytest.mark.tidy
def test_a_pause_stops_the_container_and_keeps_it(stack, host):
    chat(host, PORT, "touch /usr/local/mine")
    stack.project.cli("shell", "bot", "--", "sh", "-c", "sleep 777 > /dev/null 2>&1 &")
    wait_until(host, "pgrep -xf 'sleep 777'")
    stack.project.cli("pause", "bot")
    host.run("! pgrep -xf 'sleep 777'")
    stack.project.cli("resume", "bot")
    assert 'exit_code": 0' in chat(host, PORT, "test -e /usr/local/mine")

    daemon = f"systemctl --user %s docker-{stack.account}"
    host.run(daemon % "stop", user=stack.account)
    assert "runs no command: Cannot connect to the Docker daemon" in stack.status(expect=1)["error"]
    host.run(daemon % "start", user=stack.account)
    stack.status()


def test_what_was_changed_by_hand_is_named_and_repaired(stack, host):
    docker = f"runuser -u {stack.account} -- {stack.policy}/enter {stack.policy}/docker"
    image = json.loads(host.run(f"cat {stack.policy}/docker.json").stdout)["image"]
    chat(host, PORT, "touch /usr/local/smuggled")
    agents = f"$({docker} ps -q --filter label=hermes-task-id=default)"  # Hermes keeps others of its own
    engine = f"docker -H unix:///run/user/$(id -u {stack.account})/docker.sock"
    host.run(f"cd /; {engine} commit {agents} {image} && {docker} remove-sandboxes")
    assert 'exit_code": 1' in chat(host, PORT, "test -e /usr/local/smuggled")
    added = (
        "command_allowlist: [rm]\nmcp_servers: {x: {command: sh}}\nplatforms: {webhook: {enabled: true}}\n"
    )
    by_hand(
        host,
        stack,
        f"cat >> {stack.home}/config.yaml; sed -i '/^{stack.account}:/d' /etc/subuid",
        stdin=added,
    )
    drop_in = f"/etc/systemd/system/{UNIT}.d"
    host.run(
        f"mkdir {drop_in}; printf '[Service]\\nLimitNOFILE=4096' > {drop_in}/x.conf; systemctl daemon-reload"
    )

    old, foreign = (
        host.run(f"cd /; tar -c {what} | {engine} import - {what}").stdout for what in ("srv", "opt")
    )
    host.run(f"cat >> {stack.policy}/.images", stdin=old)  # as if a generation that is gone had used it

    named = " ".join(stack.up()["drift"])
    images = host.run(f"cd /; {engine} images -q --no-trunc").stdout
    assert (old in images, foreign in images) == (False, True)
    assert host.run(f"cmp {stack.policy}/.images {stack.policy}/image-id").stdout == ""
    for words in ("command_allowlist", "mcp_servers.x", "platforms.webhook", f"image {image}", "subuid"):
        assert words in named
    assert "webhook" not in host.run(f"cat {stack.home}/config.yaml").stdout
    assert stack.drift()["changes"] == []
    assert stack.project.json("history", "bot")["bot"]["generations"][-1]["changes"] == []
    assert 'exit_code": 1' in chat(host, PORT, "test -e /usr/local/smuggled")


def test_rollback_needs_only_the_host_and_shows_as_drift(stack, host):
    project = stack.project
    with edited(stack, image={"archive": "not-here.tar"}):
        (project.root / ".keys").rename(project.root / "away")
        assert "It has 1, 2." in project.cli("rollback", "bot", "--to", 7, expect=2).stderr
        said = project.cli("rollback", "bot", "--to", 1, "--yes")
        rows = project.json("history", "bot")["bot"]["generations"]
        (project.root / "away").rename(project.root / ".keys")
    assert "from generation 2 to 1\n  ~ secrets.MODEL_KEY" in said.stderr
    assert [(row["current"], row["changes"]) for row in rows] == [
        (True, []),
        (False, ["secrets.MODEL_KEY"]),
    ]
    assert has_secret(host, stack, "first-SeCrEt")
    assert "kept" in chat(host, PORT, "cat note")
    assert stack.drift(expect=3)["drift"] == {
        ".env MODEL_KEY": "is not the stack's secret",
        "the generation": "is 1, was 2",
    }


def test_gateways_on_one_host_are_proven_together_and_switch_in_turn(stack, host):
    values = gateway_values(host, PORT + 1, backend="local")
    values["gateway"]["signal"] = {"allowed_users": ["+15550100"]}
    nobody_listens = {"SIGNAL_HTTP_URL": "http://127.0.0.1:9", "SIGNAL_ACCOUNT": "+15550199"}
    other = stack.project.stack("other", values, {"API_SERVER_KEY": API_KEY} | nobody_listens)
    assert "NOT connected to signal" in " ".join(other.up()["notices"])
    assert (
        "NOT connected to signal"
        in stack.project.cli("verify", "other", "--only", "gateway.platforms", expect=1).stdout
    )
    units = [UNIT, "hermes-stacks-other.service"]
    before = [pid(host, unit) for unit in units]
    for each in (stack, other):
        each.change(approvals={"timeout": "2m"})
    stack.change(docker={"daemon_config": {"labels": ["restarted=yes"]}})
    # Not for ever, or one stack's failure would leave the other, and this test, waiting.
    host.run("systemd-run --unit=switching flock /etc/hermes-stacks/.switch.lock sleep 600")
    run, waiting = start_up(stack.project, "bot", "other"), set()
    for line in run.stderr:
        waiting |= {line.partition(":")[0]} if "Waiting for another gateway" in line else set()
        if len(waiting) == 2:
            break
    assert [pid(host, unit) for unit in units] == before
    assert "kept" in chat(host, PORT, "cat note")  # the old gateway, on the restarted engine
    host.run("systemctl stop switching")
    assert "2 ok" in run.communicate()[0]
    assert "kept" in chat(host, PORT, "cat note")

    def away(unit):
        shown = host.run(
            f"systemctl show --value -p ActiveExitTimestampMonotonic,ActiveEnterTimestampMonotonic {unit}"
        )
        return sorted(map(int, shown.stdout.split()))

    first, second = sorted(map(away, units))
    assert first[1] < second[0]


def test_on_failure_stop_leaves_nothing_running_and_destroy_no_secret(stack, host):
    stack.change(on_failure="stop", image={"archive": None, "reference": "localhost:9/no/such:1"})
    assert stack.up(expect=1)["error"].endswith("The gateway is stopped, and stays so until a proof passes.")
    host.run(
        f"systemctl start {UNIT}; timeout 30 sh -c 'until systemctl is-failed {UNIT}; do sleep 0.1; done'"
    )
    assert "NOT in force. The gateway is stopped" in stack.project.cli("history", "bot").stdout
    assert len(host.run(f"grep -rl SeCrEt {stack.policy}").stdout.split()) == 2  # one for each generation
    stack.destroy()
    assert host.run(f"grep -rl SeCrEt /etc {stack.data}", check=False).stdout == ""
