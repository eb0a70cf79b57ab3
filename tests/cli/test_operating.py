"""The daily commands, as far as they need no host."""

import csv
import io
import re
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from hermes_stacks import log
from hermes_stacks.cli import shell, terminal, usage
from hermes_stacks.cli.main import app
from hermes_stacks.cli.times import moment_of
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import running
from hermes_stacks.hosts.generation import FORMAT
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.migrations.stack_file import stored_stack
from hermes_stacks.operations.status import judged
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import marks_of
from hermes_stacks.spec.host import Host
from hermes_stacks.trees import merge
from tests.support.offline import secrets

GIB = 2**30
WELL = {
    "paused": False,
    "stamp": "current",
    "is_changing": False,
    "void_because": "",
    "generation": {"format": FORMAT, "number": 3, "proven_at": "2026-01-02T03:04:05+00:00"},
    "stack": {
        "backend": "docker",
        "host": "gw1",
        "account": {"limits": {"memory": "4GiB"}},
        "model": {"provider": "openrouter", "name": "some/model"},
        "gateway": {"api": {}},
        "backup": {"repository": "/srv/backups"},
    },
    "unit": {"ActiveState": "active", "SubState": "running", "Result": "success"},
    "findings": [],
    "platforms": {"api_server": {"state": "connected", "reason": ""}},
    "model": {"verdict": "accepted", "reason": "HTTP 400", "key": "KEY"},
    "backup": {"age": 3600, "saved_at": 1},
    "disks": [{"path": "/w", "used": 970 * GIB, "limit": 1000 * GIB}],
    "memory": {"used": GIB, "limit": 64 * GIB},
    "data": [],
}


def finding(kind, subject, *values):
    return {"findings": [[kind, subject, values]]}


STOPPED = finding("gateway_inactive", "the gateway", "inactive") | {"unit": {"ActiveState": "inactive"}}


@pytest.mark.parametrize("side", ["left", "awaited"])
def test_a_move_that_was_cut_off_is_an_outage_and_no_pause(tmp_path, side):
    marks.put(policy := str(tmp_path), marks.Hold(side, "gw2", "id"))
    health = judged(
        "acme", "gw1", WELL | {"paused": running.is_paused(policy), "findings": marks.findings(policy)}
    )
    (problem,) = health.problems
    assert health.state == "down"
    assert "gw2 has not finished, so this host does not run the agent" in problem.cause
    assert "hermes-stacks move acme --to" in problem.fix


@pytest.mark.parametrize(
    ("change", "state", "words"),
    [
        (STOPPED, "down", "was stopped: run `hermes-stacks restart acme`"),
        (merge(STOPPED, {"unit": {"Result": "oom-kill"}}), "down", "ran out of memory"),
        (STOPPED | {"stamp": "missing"}, "down", "proof failed.*hermes-stacks up acme"),
        (STOPPED | {"stamp": "missing", "is_changing": True}, "down", "for an update"),
        ({"stamp": "outdated"}, "running", "changed since their proof"),
        ({"paused": True} | finding("stray_gateway", "the process 7"), "running", "pause acme"),
        ({"platforms": {"api_server": None}}, "running", "api is not connected"),
        ({"model": {"verdict": "unknown", "reason": "HTTP 402"}}, "running", "no usable answer .HTTP 402"),
        ({"model": {"verdict": "no credit"}}, "running", "no credit left.*add credit"),
        ({"data": [["locked", "/h/state.db", []]]}, "running", "is locked.*lslocks"),
        ({"memory": {"used": 4 * GIB}}, "running", "memory is nearly used up"),
        ({"backup": {"age": 99 * 3600}}, "running", "99 hours.*backups acme --now"),
        ({"data": [["damaged", "/h/state.db", []]]}, "running", "restore acme"),
        ({"crashed_turn": "Agent error in session"}, "running", "failed in the last turn.*logs acme"),
        (
            finding("service_stopped", "its proxy", "so") | {"model": {"verdict": "unknown"}},
            "running",
            "proxy is stopped.*up acme",
        ),
        (finding("firewall_gone", "its firewall"), "running", "firewall is gone.*up acme"),
        ({"read_only": "/w"}, "running", "/w cannot be written.*up acme"),
        (finding("gateway_frozen", "it"), "down", "is suspended.*restart acme"),
        (finding("new_kind", "it"), "unknown", "refused as a damaged record"),
        (finding("emergency_stop", "it"), "running", "hermes acme -- resume"),
        ({"jobs": [{"id": "x; rm", "name": "a\x1b", "error": "e"}]}, "running", r"'a\\x1b'.*cron run ID`"),
        (
            {"held_jobs": [{"id": "a1", "name": "a", "rule": "too often"}]},
            "running",
            "too often.*cron remove a1`",
        ),
        ({"generation": None}, "unknown", "an earlier hermes-stacks"),
        ({"void_because": "it is too old"}, "running", "too old.*up acme"),
        ({"generation": {"format": FORMAT + 1}}, "unknown", "a later hermes-stacks"),
        ({"disks": 1}, "unknown", "refused as a damaged record"),
        ({"error": "there was no answer"}, "unknown", "no answer"),
    ],
)
def test_each_fault_is_one_problem_with_its_fix(change, state, words):
    assert judged("acme", "gw1", WELL).problems == []
    health = judged("acme", "gw1", merge(WELL, change))
    assert health.state == state
    assert re.search(words, f"{health.problems[0].cause}: {health.problems[0].fix}")
    assert len(health.problems) == 1


@pytest.mark.parametrize(
    ("change", "pending", "model"),
    [
        ({}, [], "accepted"),
        ({"account": {"limits": {"memory": "4096MiB"}}, "host": "me@gw1"}, [], "accepted"),
        ({"approvals": {"cron": "deny"}}, [], "accepted"),
        ({"env": {"TOKEN": {"secret": "KEY"}}}, ["env.TOKEN.secret"], "accepted"),
        ({"secrets": {"KEY": {"secure": "v1:new"}}}, ["secrets.KEY"], "pending"),
        ({"secrets": secrets("OTHER"), "backup": None}, ["backup.repository", "secrets.OTHER"], "accepted"),
        ({"model": {"name": "other/model"}}, ["model.name"], "pending"),
        ({"dashboard": {}}, ["dashboard"], "accepted"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_is_not_in_force_is_pending(change, pending, model):
    values = WELL["stack"] | {"secrets": secrets("KEY")}
    found = merge(WELL, {"stack": {"secrets": {"KEY": {"secure": marks_of(values)["KEY"]}}}})
    health = judged("acme", "gw1", found, stored_stack("acme", merge(values, change)))
    assert (health.pending, health.model, health.verdict) == (pending, model, "pending" if pending else "ok")


@pytest.mark.parametrize(
    "text", ["2026-12-01 08:00", "2026-12-01T08:00Z", "2026-12-01 09:00+01:00", " 2026-12-01 08:00 UTC"]
)
def test_a_time_is_in_utc_unless_it_says_otherwise(text):
    assert moment_of(text) == datetime(2026, 12, 1, 8, tzinfo=UTC)


def test_an_agents_text_cannot_leave_its_line():
    text = "a\x1b[2J\x1b[1;1Hb\x1b]52;c;eA==\x07c\x9b1A\x1bM\x0c\u202ed\r\x08\te\n"
    assert terminal.plain(text) == "abc1AMd\te\n"
    assert terminal.plain(text, edits_its_line=True) == "abc1AMd\r\x08\te\n"


def test_names_stay_text_in_a_spreadsheet(capsys):
    amounts = dict.fromkeys(usage.AMOUNTS, 3) | {
        "source": "ledger",
        "day": "2026-11-01",
        "estimated_cost_usd": 0.00001,
    }
    names = [("007", '=HYPERLINK("x","y")'), ("1e5", "-2+3"), ("acme", "a,b/é")]
    usage._write_csv([amounts | {"stack": stack, "model": model} for stack, model in names])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))
    assert [(row["stack"], row["model"]) for row in rows] == [
        *((f"'{a}", f"'{b}") for a, b in names[:2]),
        names[2],
    ]
    assert rows[0]["estimated_cost_usd"] == "0.000010"


def test_an_unknown_cost_is_an_empty_cell(capsys):
    row = dict.fromkeys(usage.AMOUNTS, 0) | {
        "source": "hermes",
        "stack": "acme",
        "day": "2026-11-01",
        "model": "m",
    }
    usage._write_csv([row | {"unpriced_tokens": 3}, row])
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out, newline=""))
    assert [row["estimated_cost_usd"] for row in rows] == ["", "0.000000"]


def test_help_has_every_command_under_a_job(project):
    said = project.cli("--help").stdout
    names = ["secret", *(each.name or each.callback.__name__ for each in app.registered_commands)]
    assert sorted(re.findall(r"(?m)^  ([a-z]+)  ", said)) == sorted(names)
    assert "Watch the agents:\n  status" in said


def test_new_fills_in_the_file_and_says_what_is_left(project):
    said = project.cli("new", "acme", "--from", "client", "--host", "me@gw2:2222", "--telegram", "77").stdout
    assert "secret set acme TELEGRAM_BOT_TOKEN" in said
    project.stack("acme", {"secrets": secrets("TELEGRAM_BOT_TOKEN")})
    assert project.json("list")["acme"]["host"] == "gw2"
    assert "'77'" in project.stack("acme", {}).file.read_text()


def test_secrets_are_listed_without_a_key(project):
    project.stack("acme", {"backend": "local", "env": {"A": {"secret": "GONE"}}, "secrets": secrets("HERE")})
    assert project.json("secret", "list")["acme"] == {
        "stack": "acme",
        "secrets": ["HERE"],
        "missing": ["GONE"],
    }
    assert "--replace" in project.cli("secret", "generate", "a*", "HERE", expect=2).stderr


def test_a_stack_that_is_not_up_or_not_valid_is_never_fine(project):
    project.stack("absent", {"backend": "local"})
    assert project.json("status", expect=1)["absent"]["state"] == "down"
    for command in ("logs", "usage", "pause", "shell"):
        assert "is not up on this machine" in project.cli(command, "absent", expect=1).stderr
    project.stack("typo", {"backend": "lcoal"})
    assert (
        'hermes_stack_ok{project="project",stack="typo"} 0'
        in project.cli("status", "--prometheus", expect=2).stdout
    )


def test_a_backend_without_a_shell_names_run_instead(load, monkeypatch):
    plan = make_plan(load({"backend": "local"}))
    plan = replace(plan, sandbox=replace(plan.sandbox, shell=[]))
    deployed = SimpleNamespace(context=plan.context, plan=plan, entrance=lambda: None)
    monkeypatch.setattr(shell, "deployed_stack", lambda _: deployed)
    with pytest.raises(UsageError, match=r"no way into a live sandbox.*hermes-stacks run acme -- COMMAND"):
        shell.shell("acme")


def test_verbose_shows_where_a_host_failed_and_no_argument(project, tmp_path, monkeypatch):
    project.stack("absent", {"backend": "local"})
    said = project.cli("--verbose", "status", expect=1).stderr
    assert re.search(r"(?m)^[\d:.]{12} this machine: call host_agent\.\S+$", said)

    monkeypatch.setenv(log.VARIABLE, str(file := tmp_path / "log"))
    with pytest.raises(StackError, match="TypeError"):
        StackHost(Host(address="local"), None, "", "project/absent").call(machine.facts, "SeCrEt")
    assert re.search(
        r"(?s)machine.facts.*at hermes_stacks/host_agent/server.py, line \d+, in _answer",
        file.read_text(),
    )
    assert "SeCrEt" not in file.read_text()
