"""What must never count as a pass, or as a catch."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from hermes_stacks.host_agent.in_hermes import driver
from hermes_stacks.host_agent.observe import access, additions, copies, model_probe
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.proof import run
from hermes_stacks.proof.checks import reboot
from hermes_stacks.proof.checks.files import secrets_have_no_open_copy
from hermes_stacks.proof.checks.hermes import settings_resolve
from hermes_stacks.proof.child import _verdict
from hermes_stacks.proof.request import Request
from hermes_stacks.services.gateway.checks import differences
from tests.support import Sabotage

CERTIFICATE, PRIVATE_KEY = (
    f"-----BEGIN {kind}-----\nMIIB\n-----END {kind}-----\n" for kind in ("CERTIFICATE", "PRIVATE KEY")
)


def test_settings_that_hermes_does_not_report_fail(load):
    plan = make_plan(load({"backend": "docker"}))
    nothing = {"terminal": {}, "config": {"terminal": None}, "overridden": [], "admitting": []}
    hermes = SimpleNamespace(settings=nothing | {"write_roots": ":".join(plan.write_roots)})
    hermes.ability = lambda *_: {"misspelt": {}, "packages": []}
    with pytest.raises(pytest.fail.Exception, match=r"does not report terminal\.backend.*approvals\.mode"):
        settings_resolve(hermes, plan, print)


def test_a_check_that_crashes_has_caught_nothing():
    status, detail = _verdict(KeyError("Privileged"))
    stack = SimpleNamespace(
        account="a", policy="p", prove=lambda *_, **__: [{"status": status, "detail": detail}]
    )
    with pytest.raises(AssertionError, match="broke down"):
        Sabotage("x", "y", "true", finding="Privileged").assert_caught(stack, SimpleNamespace(run=print))


def test_a_platforms_reason_has_no_secret_and_steers_no_terminal(tmp_path):
    (tmp_path / ".env").write_text('TELEGRAM_BOT_TOKEN="12:SeCrEt"\n')
    message = "The token `12:SeCrEt` was rejected\x1b[2J at https://u:pass@example.com/x"
    platforms = {"telegram": {"state": "retrying", "error_message": message}, "email": {"state": "retrying"}}
    (tmp_path / "gateway_state.json").write_text(json.dumps({"pid": 7, "platforms": platforms}))
    assert GatewayState(str(tmp_path), "7").platforms == {
        "telegram": {"state": "refused", "reason": "The token `[secret]` was rejected [2J at https://..."},
        "email": {"state": "away", "reason": "retrying"},
    }
    assert GatewayState(str(tmp_path), "8").platforms == {}


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"pid": 7, "platforms": 3}', '{"pid": 7, "platforms": {"a": 3}}']
)
def test_a_damaged_state_file_shows_no_running_gateway(tmp_path, text):
    (tmp_path / "gateway_state.json").write_text(text)
    assert GatewayState(str(tmp_path), "7").phase == ""


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ([(400, "no messages"), (401, "")], "accepted"),
        ([(400, "no messages"), (400, "no messages"), (401, "")], "bad key"),  # it reads the body first
        ([(400, "no messages"), (400, "no messages"), (200, "")], "accepted"),
        ([(400, "API key not valid")], "bad key"),
        ([(404, "The model `x` does not exist")], "bad model"),
        ([(403, "blocked in your region")], "unknown"),
        ([(400, "Your credit balance is too low to access the API")], "no credit"),
        ([(402, "")], "no credit"),
        ([(429, '{"code": "insufficient_quota"}')], "no credit"),
        ([(429, "")], "unknown"),
        ([(503, "")], "unknown"),
    ],
)
def test_what_an_endpoints_answers_say_of_the_key(monkeypatch, answers, verdict):
    left = list(answers)
    monkeypatch.setattr(model_probe, "_request", lambda *_, **__: left.pop(0))
    assert model_probe.probe({"api_key": "k", "base_url": "http://127.0.0.1:9"}, "x")["verdict"] == verdict
    assert left == []


@pytest.mark.parametrize(
    ("key", "headers"),
    [("sk-ant-api03-a", {"X-api-key"}), ("sk-ant-oat01-a", {"Authorization", "Anthropic-beta"})],
)
def test_a_subscriptions_token_is_not_sent_as_a_key(key, headers):
    def refuse(request, timeout):
        raise LookupError(set(request.headers) & {"X-api-key", "Authorization", "Anthropic-beta"})

    endpoint = {
        "base_url": "http://a.test",
        "api_mode": "anthropic_messages",
        "opener": SimpleNamespace(open=refuse),
    }
    with pytest.raises(LookupError) as sent:
        model_probe._request(endpoint, "m", key, empty=True)
    assert sent.value.args == (headers,)


def test_a_hermes_without_its_client_library_reaches_no_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert driver.Session.ask_model(None, [])["verdict"] == "no client"


def test_a_database_that_was_cut_short_is_damaged(tmp_path):
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("create table sessions (text); insert into sessions values (zeroblob(99999))")
    assert access.data_faults(str(tmp_path), None) == []
    path.write_bytes(path.read_bytes()[:50000])
    assert access.data_faults(str(tmp_path), None) == [("damaged", str(path), ())]


@pytest.mark.parametrize(
    ("rules", "is_harmful"),
    [
        ("e /srv/*/work - - - mM:30d", True),
        ("d /srv 0755 root root 10d", True),
        ("D! /srv/a", True),
        ("d /srv 0755 root root 10d\nx /srv/a", False),
        ("d /srv 0755 root root -\nq /var/tmp 1777 root root 30d\n# e /srv - - - 1d", False),
        ("e /srv/*/other - - - 1d\ne /s*/work - - - 1d", False),
    ],
)
def test_which_rules_of_tmpfiles_delete_the_workspace(rules, is_harmful):
    assert bool(list(reboot.cleaning_rules(rules, ["/srv/a/work"]))) == is_harmful


def test_the_file_of_a_harmful_rule_is_named():
    rules = "# /etc/tmpfiles.d/a.conf\nd /run/a - - -\n\n# /etc/tmpfiles.d/b.conf\ne /srv - - - 1d"
    assert next(reboot.cleaning_rules(rules, ["/srv/a"])).startswith("/etc/tmpfiles.d/b.conf deletes")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "dearer"}, "its model is dearer"),
        ({"endpoint": ""}, "another endpoint"),
        ({"tools": "memory send_message"}, "it lacks the tools terminal"),
        ({"settings.approvals": "2"}, "other values for settings.approvals"),
        ({"settings.hooks": "1"}, "other values for settings.hooks"),
    ],
)
def test_each_way_in_which_a_gateway_differs_from_a_new_hermes(change, words):
    fresh = {"model": "m", "endpoint": "e", "tools": "memory terminal", "settings.approvals": "1"}
    assert list(differences(fresh, fresh)) == []
    (finding,) = differences(fresh | change, fresh)
    assert words in finding


def test_the_last_sysctl_counts():
    off, on = "user/max_user_namespaces = 0\n", "user.max_user_namespaces=9\n"
    assert [len(list(reboot.closed_namespaces(text))) for text in (on + off, off + on, f"#{off}")] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("value", "text", "is_a_copy"),
    [
        ("sk-0123456789-abcdefghijk", "curl -u sk-0123456789-abcdefghijk", True),
        ("correct-horse-battery-staple", "say correct-horse-battery-staple", True),
        (
            "https://hooks.example.com/services/T0/B0/abcdef",
            "U=https://hooks.example.com/services/T0/B0/abcdef",
            True,
        ),
        ('a "quoted" pass\\word', 'X="a \\"quoted\\" pass\\\\word"', True),
        *(("Tr0ub4dor", f"export X={quote}Tr0ub4dor{quote}", True) for quote in ("", "'", '"')),
        ("Tr0ub4dor", "environment:\n  X: Tr0ub4dor", True),
        ("password", "Choose a password.", False),
        (CERTIFICATE, CERTIFICATE, False),
        (f"{CERTIFICATE}{PRIVATE_KEY}", f"{CERTIFICATE}{PRIVATE_KEY}", True),
        ("EMPTY", 'X="EMPTY"', False),
        ("imap.a-long-name.example.com", 'X="imap.a-long-name.example.com"', False),
        ("http://localhost:9002/v1", "X=http://localhost:9002/v1", False),
    ],
)
def test_which_files_count_as_a_copy_of_a_secret(tmp_path, value, text, is_a_copy):
    (file := tmp_path / "a/b/file").parent.mkdir(parents=True)
    file.write_text(text)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    found = copies.search({"X": copies.texts_to_find("X", value)}, [str(tmp_path), "/no/such"], 60)
    assert found == {"copies": {str(file): ["X"]} if is_a_copy else {}}


def test_a_search_that_runs_out_of_time_or_has_nothing_to_find_is_no_pass(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "too many files" in copies.search({}, [str(tmp_path)], -1)["error"]
    (tmp_path / ".env").write_text("")
    with pytest.raises(Refused, match="lacks KEY"):
        copies.open_to_all(str(tmp_path), str(tmp_path), ["KEY"])


def test_many_copies_are_counted_with_all_their_secrets_and_no_value_shows(tmp_path, monkeypatch):
    keys = {"A": "first-SeCrEt-0123456789", "B": "second-SeCrEt-0123456789"}
    (tmp_path / ".env").write_text("".join(f'{name}="{value}"\n' for name, value in keys.items()))
    (tmp_path / "open").mkdir()
    for number in range(12):
        (tmp_path / f"open/{keys['A']}.{number}").write_text(keys["A"])
    (tmp_path / "open/z").write_text(keys["B"])
    monkeypatch.setattr(copies, "PLACES", f"{tmp_path}/open")
    monkeypatch.setattr(copies.users, "become", lambda _: None)
    site = SimpleNamespace(policy=str(tmp_path), call=lambda function, *arguments: function(*arguments))
    plan = SimpleNamespace(layout=SimpleNamespace(home=str(tmp_path)), secret_env=keys)
    with pytest.raises(pytest.fail.Exception, match=r"read A, B in .*\[secret\]\.0.* and 3 more") as failure:
        secrets_have_no_open_copy(SimpleNamespace(site=site), plan)
    assert "SeCrEt" not in str(failure.value)


def test_both_lanes_end_when_nobody_reads_their_results():
    program = """
import os, sys
from hermes_stacks.proof.child import _Events
events = _Events()
sys.stdin.read()
try:
    events.emit(checking="first")
except BrokenPipeError:
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        events.emit(checking="second")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, stderr=-1) as proof:
        proof.stdout.close()
        proof.stdin.close()
        try:
            proof.wait(60)
        finally:
            proof.kill()
        assert b"BrokenPipeError" in proof.stderr.read()


def test_a_pause_is_named(tmp_path):
    (tmp_path / "ESTOP").touch()
    assert "Hermes is paused" in " ".join(additions.warnings("", str(tmp_path), None, None, []))


@pytest.mark.parametrize(("ended", "is_proven"), [("ba", True), ("a", False), ("b", False)])
def test_a_proof_with_a_lane_that_died_is_no_proof(monkeypatch, ended, is_proven):
    results = [
        {"result": {"id": id, "sentence": "", "status": "passed", "detail": "", "fix": ""}} for id in ended
    ]
    lines = "\n".join(map(json.dumps, [{"due": ["a", "b"]}, *results, {"finished": True}]))
    monkeypatch.setattr(run, "_CHILD", f"import sys; sys.stdin.read(); print({lines!r})")
    report = run.prove(Request("acme", "project/acme", {"backend": "local"}), print)
    assert (report.ok, [check.id for check in report.checks]) == (is_proven, sorted(ended))
