"""What the watcher tells and when, through the real Apprise. The clock and the probes are fakes."""

import getpass
import json
import shutil
import sys
import time
from types import SimpleNamespace

import apprise
import pytest
import requests

from hermes_stacks.errors import InvalidStack
from hermes_stacks.hermes.locks import APPRISE_LOCK
from hermes_stacks.host_agent.alerts import record, sending, watch
from hermes_stacks.host_agent.observe import live, model_probe, status
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.protocol import PAUSED, PlanRecord
from hermes_stacks.host_agent.system import files, locks
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.trees import merge
from tests.cli.test_operating import STOPPED, WELL
from tests.support.offline import secrets
from tests.support.receivers import fake_receiver

ALERTS = {"notify": [{"secret": "URL"}], "heartbeat": {"secret": "PING"}}
VALUES = WELL["stack"] | {"backup": None, "alerts": ALERTS, "image": "debian", "install": {"pypi": "0.19.0"}}
VALUES = merge({}, VALUES) | {"secrets": secrets("URL", "PING", "API_SERVER_KEY", "OPENROUTER_API_KEY")}
REVOKED = {"model": {"verdict": "bad key", "reason": "HTTP 401"}}


def jobs(*names, error="it failed"):
    return {"jobs": [{"id": name, "name": name, "error": error} for name in names]}


class Host:
    """`fault` is what the probes find besides a stack that is well."""

    def __init__(self, policy, receiver):
        self.policy, self.receiver, self.fault = policy, receiver, {}
        self.rounds, self.began, self.looks = 0, time.time() // 86400 * 86400, []

    def now(self):
        return self.began + 30 * self.rounds

    def look_at(self, looks, _seconds):
        self.looks += looks.values()
        found = merge(WELL, self.fault)
        return {name: found | ({} if look.is_deep else {"model": {}}) for name, look in looks.items()}

    def run(self, minutes, fault=None):
        """Returns the titles of the alerts that came meanwhile."""
        self.fault, before = self.fault if fault is None else fault, len(self.receiver.alerts)
        for _ in range(int(minutes * 2)):
            watch.run_round(self.policy.parent, "script", self.rounds)
            self.rounds += 1
        return [each["title"].removeprefix("acme ") for each in self.receiver.alerts[before:]]

    @property
    def findings(self):
        return list(map(sentence, record.findings(str(self.policy))))


@pytest.fixture
def real(load, tmp_path, monkeypatch):
    (policy := tmp_path / "etc/acme").mkdir(parents=True)
    settings = make_plan(load(VALUES)).policy_files["alerts.json"]["data"] | {"apprise": sys.prefix}
    with fake_receiver() as receiver:
        contents = {
            "alerts.json": settings,
            "alerts-secrets": {
                "URL": f"json://{receiver.place}/SeCrEt",
                "PING": f"http://{receiver.place}/p",
            },
            "claim.json": {"paths": {"home": str(tmp_path)}, "account": None},
            "broker-budget.json": {"daily": 10},
        }
        for name, content in contents.items():
            (policy / name).write_text(json.dumps(content))
        (policy / "alerts").write_text("script")
        (policy / "current").symlink_to("generations/3")
        (tmp_path / ".env").write_text('KEY="model-SeCrEt"\n')
        host = Host(policy, receiver)
        monkeypatch.setattr(record, "RUN_FOLDER", tmp_path / "run")
        monkeypatch.setattr(sending, "SENDER", getpass.getuser())
        monkeypatch.setattr(files.os, "fsync", lambda _: None)
        monkeypatch.setattr(watch.status, "look_at", host.look_at)
        monkeypatch.setattr(watch, "time", SimpleNamespace(time=host.now, monotonic=host.now))
        yield host


@pytest.fixture
def host(real, monkeypatch):
    """Without Apprise, which takes a second to start."""

    def send(_prefix, batches):
        real.receiver.alerts += [
            {"title": title, "message": body} for _, each in batches for _, title, body in each
        ]
        return [(len(each), "") for _, each in batches]

    monkeypatch.setattr(sending, "send", send)
    monkeypatch.setattr(
        sending, "beat", lambda urls: real.receiver.beats.extend(urls) or dict.fromkeys(urls, "")
    )
    return real


def test_a_hosts_sandboxes_are_not_all_tried_in_one_round(host):
    for number in range(39):
        shutil.copytree(host.policy, host.policy.with_name(f"client-{number}"), symlinks=True)
    tried = []
    for _ in range(4):
        host.looks.clear()
        host.run(0.5)
        tried.append([look.stack.policy for look in host.looks if look.is_deep])
    assert sum(map(len, tried)) == len(set().union(*tried)) == 40
    assert max(map(len, tried)) <= 15


@pytest.mark.parametrize("fault", [STOPPED, REVOKED, jobs("sync"), {"error": "there was no answer"}])
@pytest.mark.parametrize("phase", range(4))
def test_a_problem_is_told_once_within_three_minutes_and_then_its_end(host, fault, phase):
    assert host.run(2 + phase / 2) == []
    assert host.run(2.5, fault) == ["has a problem"]
    beats = len(host.receiver.beats)
    assert (host.run(30), len(host.receiver.beats)) == ([], beats)
    assert host.run(2.5, {}) == ["is well again"]
    assert (host.run(10), len(host.receiver.beats) >= beats + 10) == ([], True)
    assert "\n  fix: " in host.receiver.alerts[0]["message"]


def test_a_restart_a_pause_and_an_update_raise_nothing(host):
    assert host.run(1, STOPPED) + host.run(20, {}) + host.run(20, {"paused": True}) == []
    with locks.locked(host.policy / locks.UPDATE):
        assert host.run(29, STOPPED) == []
        assert len(host.receiver.beats) == host.rounds / 2
        assert host.run(3) == ["has a problem"]  # so one that hangs hides nothing for good


def test_a_problem_that_comes_and_goes_does_not_flood(host):
    told = [title for _ in range(20) for title in host.run(3, STOPPED) + host.run(3, {})]
    assert told == ["has a problem", "is well again", "has a problem"]
    assert "comes and goes" in host.receiver.alerts[-1]["message"]
    assert host.run(30) == ["is well again"]


def test_a_crash_loop_is_told_though_no_two_looks_in_a_row_see_it(host):
    assert [title for _ in range(6) for title in host.run(0.5, STOPPED) + host.run(0.5, {})] == [
        "has a problem"
    ]


def test_an_agent_cannot_flood_with_ever_new_jobs(host):
    assert len([title for number in range(20) for title in host.run(2, jobs(f"job{number}"))]) <= 12


def test_what_an_outage_or_a_pause_hides_is_not_over(host):
    assert host.run(3, {"platforms": {"api_server": None}}) == ["has a problem"]
    assert host.run(5, STOPPED) + host.run(5, {"paused": True}) == ["has a problem"]
    assert host.run(2, {}) == ["is well again"]


def test_a_budget_is_told_at_80_and_100_percent_and_anew_each_day(host):
    def spend(dollars):
        return host.run(5, {"spent": {"daily": dollars, "monthly": dollars}})

    warning = ["has used 80% of its daily budget"]
    assert [spend(each) for each in (7.9, 8, 9.9, 10)] == [[], warning, [], ["has a problem"]]
    host.began += 86400
    assert [spend(0), spend(8)] == [["is well again"], warning]


def test_the_whole_probe_of_the_model_runs_once_an_hour(host, monkeypatch):
    host.run(100)
    deep = [look.was_accepted for look in host.looks if look.is_deep]
    assert (len(host.looks), len(deep), deep.count(False)) == (100, 50, 2)

    asked = []
    monkeypatch.setattr(model_probe, "_request", lambda *_, empty: asked.append(empty) or (400, ""))
    assert model_probe._ask({"was_accepted": True}, "model")["verdict"] == "accepted"
    assert asked == [True]


def test_an_alert_that_is_not_taken_is_sent_later_even_after_a_reboot(real):
    real.receiver.is_down = True
    assert real.run(1.5, STOPPED) == []
    assert real.findings == ["the receiver URL has not taken an alert: JSON did not take it"]
    record.places(str(real.policy))[0].unlink()
    real.receiver.is_down = False
    assert real.run(2, {}) == ["has a problem", "is well again"]
    assert ([each["type"] for each in real.receiver.alerts], real.findings) == (["failure", "success"], [])
    assert "/p" in real.receiver.beats


def test_a_heartbeat_that_fails_is_reported_and_tried_again(real):
    real.receiver.is_down = True
    real.run(3)
    assert real.findings == ["its heartbeat cannot be fetched: HTTP 503"]
    real.receiver.is_down = False
    real.run(1)
    assert (real.findings, real.receiver.beats) == ([], ["/p"])


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_dashboards_domain_is_watched_too(tmp_path, monkeypatch, is_paused):
    def refuse(*_, **__):
        raise ConnectionRefusedError(111, "Connection refused")

    monkeypatch.setattr(live.socket, "create_connection", refuse)
    if is_paused:
        (tmp_path / PAUSED).touch()
    site = {"name": "board.example.com", "public": True, "routes": [{"path": "/*", "socket": "s"}]}
    plan = PlanRecord.of({"plan": {"roles": [{"name": "hermes_site", "variables": {"domains": [site]}}]}})
    found = status._as_root(Claimed(str(tmp_path), "", "hermes-acme", {}), plan, {})["findings"]
    expected = ["https://board.example.com is not served: Connection refused"]
    assert list(map(sentence, found)) == ([] if is_paused else expected)


def test_a_full_disk_silences_nothing(host):
    record.places(str(host.policy))[1].mkdir()  # so that it cannot be written
    assert host.run(10, STOPPED) == ["has a problem"]


def test_the_test_says_what_failed_and_quotes_no_url(real):
    assert sending.send_test(str(real.policy), "acme") == {"URL": "", "PING": ""}
    (real.policy / "alerts-secrets").write_text('{"URL": "jsno://SeCrEt", "PING": "file:///SeCrEt"}')
    faults = sending.described(str(real.policy))["faults"]
    assert (list(faults), "SeCrEt" in str(faults), len(real.receiver.alerts)) == (["URL", "PING"], False, 1)


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1/B2/c3",
        "discord://123456/" + "t" * 64 + "?format=markdown",
        "tgram://1234:abc/99",
        "json://x",
    ],
)
def test_the_agents_text_stays_text_and_has_no_secret(host, monkeypatch, url):
    error = "<!channel> @everyone <@U1> <a href='//x'>y</a> [pay](//evil.test) https://evil.test model-SeCrEt"
    host.run(2, jobs("a\n- forged", error=error))
    (alert,), posted = host.receiver.alerts, []
    assert alert["message"].count("\n") == 3

    def post(*_, data, **__):
        posted.append(data)
        return SimpleNamespace(status_code=200, content=b"ok", text="ok", headers={})

    monkeypatch.setattr(requests, "post", post)
    monkeypatch.setattr(requests, "request", post)
    apprise.Apprise(url).notify(alert["message"], alert["title"], body_format=apprise.NotifyFormat.TEXT)
    assert "everyone" in (sent := str(posted))
    assert [
        each for each in ("<!", "<@", "@everyone", "<a ", "](", "://evil", "SeCrEt") if each in sent
    ] == []
    assert f"apprise=={apprise.__version__} " in APPRISE_LOCK.read_text()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"alerts": {"notify": ["tgram://1:SeCrEt/2"]}}, "must name a secret"),
        ({"alerts": {"notify": [], "heartbeat": None}}, "tells nobody"),
        ({"secrets": {"PING": None}}, "needs the secret PING"),
        ({"env": {"X": {"secret": "URL"}}}, "could then forge alerts"),
        (
            {"agent": {"mcp": {"a": {"command": "a", "env": {"X": {"secret": "URL"}}}}}},
            "could then forge alerts",
        ),
        ({"settings": {"a": [{"b": "c", "secret": {"secret": "URL"}}]}}, "could then forge alerts"),
        ({"account": {"mode": "current", "limits": None}, "gateway": None}, "needs an account of its own"),
    ],
)
def test_what_cannot_work_is_refused(load, change, words):
    assert not {"URL", "PING"} & set(make_plan(load(VALUES)).secret_env)
    with pytest.raises(InvalidStack, match=words) as refusal:
        load(merge(VALUES, change))
    assert "SeCrEt" not in str(refusal.value)
