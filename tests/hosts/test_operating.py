"""The host's side of `usage`, `logs` and tidying, on files of this machine."""

import json
import os
import random
import re
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hermes_stacks.host_agent.backup.archive import steps_of
from hermes_stacks.host_agent.in_hermes.log_bound import LARGEST_LOG, trim_logs
from hermes_stacks.host_agent.observe import activity, fleet, usage
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import deletion, users
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.update import cleanup
from hermes_stacks.plan.planner import make_plan
from tests.support.offline import secrets

AMOUNTS = (
    "input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, estimated_cost_usd, cost_status"
)
TABLES = f"""
    CREATE TABLE sessions (id, source, model, started_at, {AMOUNTS});
    CREATE TABLE session_model_usage (session_id, model, task, first_seen, last_seen, {AMOUNTS});
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp, observed);
"""


def noon(day):
    return datetime(2026, 11, day, 12, tzinfo=UTC).timestamp()


class Stack:
    def __init__(self, root, name="acme"):
        self.policy, self.home = root / "etc" / name, root / name
        self.home.mkdir()
        claim = {"owner": f"p/{name}", "account": None, "active": True, "paths": {"home": str(self.home)}}
        self.write("claim.json", json.dumps(claim))

    def write(self, name, text):
        (self.policy / name).parent.mkdir(parents=True, exist_ok=True)
        (self.policy / name).write_text(text)

    def talk(self, session, calls, source="telegram", task=""):
        """Each call is a turn: its day, its model, its tokens and its cost."""
        with closing(sqlite3.connect(self.home / "state.db")) as database, database:
            database.executescript(TABLES.replace("TABLE", "TABLE IF NOT EXISTS"))
            calls = [(noon(day) + 60 * n + len(session), *rest) for n, (day, *rest) in enumerate(calls)]

            def amounts(some):
                cost = sum(call[3] for call in some)
                return sum(call[2] for call in some), 0, 0, 0, cost, "estimated" if cost else "unknown"

            def insert(table, *row):
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

            for model in {call[1] for call in calls}:
                own = [call for call in calls if call[1] == model]
                insert("session_model_usage", session, model, task, own[0][0], own[-1][0], *amounts(own))
            if not task:
                insert("sessions", session, source, calls[0][1], calls[0][0], *amounts(calls))
                for moment, *_ in calls:
                    insert("messages", None, session, "user", "hello", moment - 2, 0)
                    insert("messages", None, session, "assistant", "hello", moment + 1, 0)

    def sql(self, statement):
        with closing(sqlite3.connect(self.home / "state.db")) as database, database:
            database.execute(statement)

    def usage(self, first="2026-11-01", last="2026-11-30"):
        answer = usage.take("p", {"acme": str(self.policy)}, first, last)["acme"]
        keys = ("model", "turns", "input_tokens", "unpriced_tokens", "estimated_cost_usd")
        return answer.get("error") or [(int(row["day"][-2:]), *map(row.get, keys)) for row in answer["usage"]]


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


def test_a_long_conversation_is_divided_among_its_days_and_models(stack):
    assert stack.usage() == []
    stack.talk("s", [(1, "a", 100, 0.5), (2, "a", 100, 0.5), (2, "a", 100, 0.5), (3, "free", 70, 0)])
    stack.talk("s", [(3, "titles", 9, 0.01)], task="title_generation")
    stack.talk("helper", [(3, "a", 5, 0.25)], source="subagent")
    stack.sql("INSERT INTO messages SELECT id + 99, session_id, role, content, timestamp, 0 FROM messages")
    assert stack.usage() == [
        (1, "a", 1, 100, 0, 0.5),
        (2, "a", 2, 200, 0, 1.0),
        (3, "a", 0, 5, 0, 0.25),
        (3, "free", 1, 70, 70, 0),
        (3, "titles", 0, 9, 0, 0.01),
    ]
    assert stack.usage("2026-11-02", "2026-11-02") == [(2, "a", 2, 200, 0, 1.0)]


def test_what_hermes_counted_only_for_the_conversation_is_not_lost(stack):
    stack.talk("s", [(4, "a", 100, 0.5), (5, "a", 100, 0.5)])
    stack.sql("DELETE FROM session_model_usage")
    assert stack.usage() == [(4, "a", 1, 100, 0, 0.5), (5, "a", 1, 100, 0, 0.5)]


@pytest.mark.parametrize("seed", range(5))
def test_the_days_add_up_to_hermess_totals(stack, seed):
    chance, everything = random.Random(seed), []
    for length in range(1, 6):
        days = sorted(chance.choices(range(1, 29), k=17))
        calls = [
            (day, chance.choice("ab"), chance.randrange(9999), chance.randrange(1, 999) / 10**6)
            for day in days
        ]
        stack.talk("s" * length, calls)
        everything += calls
    for model in "ab":
        rows, own = (
            [row for row in stack.usage() if row[1] == model],
            [c for c in everything if c[1] == model],
        )
        assert sum(row[3] for row in rows) == sum(call[2] for call in own)
        assert sum(row[5] for row in rows) == pytest.approx(sum(call[3] for call in own), abs=1e-9)
    assert sum(row[2] for row in stack.usage()) == len(everything)


def test_a_database_that_cannot_be_read_is_not_an_empty_bill(stack):
    (stack.home / "state.db").write_text("not a database" * 99)
    assert "could not be read" in stack.usage()


def test_a_database_without_tables_is_an_agent_that_has_not_talked(stack):
    stack.sql("PRAGMA journal_mode = wal")
    assert stack.usage() == []
    assert activity.recent(str(stack.home), 0) == {"last_message": None}


def test_a_jobs_failure_is_not_blamed_on_the_model(stack):
    (stack.home / "logs").mkdir()
    for session, blamed in (("cron_ab_20261201", None), ("20261201_ab", " 401")):
        line = f"2026-12-01 08:00:00,000 ERROR [{session}] agent: Non-retryable client error: 401\n"
        (stack.home / "logs/errors.log").write_text(line)
        assert activity.recent(str(stack.home), 0).get("failed_turn") == blamed


def test_a_crash_in_the_last_turn_is_found(stack):
    (stack.home / "logs").mkdir()
    line = "2026-12-01 08:00:00,000 ERROR gateway: Error running agent for chat: Permission denied\n"
    (stack.home / "logs/errors.log").write_text(line)
    assert activity.recent(str(stack.home), 0)["crashed_turn"].endswith("Permission denied")
    assert "crashed_turn" not in activity.recent(str(stack.home), noon(30) + 9 * 86400)


def test_one_stack_that_hangs_or_breaks_holds_up_no_other():
    works = {
        "hangs": lambda: time.sleep(600),
        "breaks": lambda: {}["SeCrEt"],
        "fine": lambda: {"ok": "x" * 10**6},
    }
    answers = fleet.side_by_side(works, 3)
    broken = answers.pop("breaks")["error"]
    assert re.fullmatch(r"its files could not be read \(KeyError at fleet\.py:\d+\)", broken)
    assert answers == {"hangs": {"error": "there was no answer in 3 s"}, "fine": {"ok": "x" * 10**6}}


def test_a_step_that_crashes_as_another_user_names_its_place_and_not_its_text(monkeypatch):
    monkeypatch.setattr(users, "become", lambda _: None)
    with pytest.raises(Refused, match=r"as user 7 \(ValueError at archive\.py:\d+\)$"):
        users.as_user(7, lambda: steps_of("memory/../SeCrEt"))


def test_secrets_are_masked_however_a_log_spells_them(stack):
    (stack.home / ".env").write_text('TERMINAL_ENV="docker"\nKEY="12:new/SeCrEt\\"x"\n')
    (stack.home / "auth.json").write_text('{"nous": {"access_token": "login-SeCrEt", "label": "mine-only"}}')
    stack.write("generations/1/.env", 'KEY="old-SeCrEt"\n')
    stack.write("generations/1/record.json", json.dumps({"plan": {"env": {"TERMINAL_ENV": "docker"}}}))
    stack.write("generations/1/agent-secrets.json", json.dumps({"F": '{\n "token": "in-a-file-SeCrEt"\n}'}))
    (stack.policy / "current").symlink_to("generations/1")
    mask = Mask(known_secrets(str(stack.policy), str(stack.home)))
    spelt = ['12:new/SeCrEt"x', "12%3Anew%2FSeCrEt%22x", '12:new/SeCrEt\\"x', "old-SeCrEt", "login-SeCrEt"]
    assert (
        mask(" ".join([*spelt, "in-a-file-SeCrEt", "docker mine-only"]))
        == "[secret] " * 6 + "docker mine-only"
    )


@pytest.mark.parametrize(
    "secret", ["Bearer {}", "--token={}", "https://a/mcp?apiKey={}&b=c", "postgresql://ada:{}@localhost/db"]
)
def test_the_secret_part_of_a_longer_secret_is_masked(secret):
    assert Mask([secret.format("SeCrEt-77")])("401 for SeCrEt-77") == "401 for [secret]"


def test_a_log_that_nobody_rotates_is_bounded_under_its_writer(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    lines = b"".join(b"%09d\n" % number for number in range(LARGEST_LOG // 5))
    (logs / "agent.log").write_bytes(lines)
    with (logs / "mcp-stderr.log").open("ab", buffering=0) as writer:
        writer.write(lines)
        trim_logs(str(tmp_path))
        writer.write(b"later\n")
    assert (logs / "mcp-stderr.log").read_bytes() == b"later\n"
    assert (logs / "mcp-stderr.log.1").read_bytes() == lines[-LARGEST_LOG:].partition(b"\n")[2]
    assert (logs / "agent.log").read_bytes() == lines


def test_only_installations_that_nothing_names_are_deleted(stack, tmp_path):
    software, neighbour = tmp_path / "opt é/hermes", Stack(tmp_path, "bolt")
    for name in ("0.19.0", "0.19.0+mcp", "0.19.0+sms", "0.18.0", "by-hand"):
        (software / name).mkdir(parents=True)
        (software / name / ("note" if name == "by-hand" else ".complete")).touch()
    stack.write(
        "generations/2/record.json",
        json.dumps(
            {
                "plan": {
                    "hermes_command": f"{software}/0.19.0+mcp/bin/hermes",
                    "note": f"{software}/0.19.0+sms",
                }
            }
        ),
    )
    neighbour.write("enter.json", json.dumps({"hermes": f"{software}/0.18.0/bin/hermes"}))
    neighbour.write("trial/undo.json", "{}")

    def left():
        cleanup.tidy(str(stack.policy), None, str(software.parent))
        return sorted(os.listdir(software))

    assert len(left()) == 5
    (neighbour.policy / "trial").rename(tmp_path / "over")
    assert left() == ["0.18.0", "0.19.0+mcp", "by-hand"]


@pytest.mark.parametrize("named_in", ["generations/1/record.json", "roles.json"])
def test_every_kind_of_installation_stays_for_as_long_as_any_stack_names_it(stack, tmp_path, load, named_in):
    values = {
        "backend": "bubblewrap",
        "host": "admin@gw1",
        "install": {"pypi": "0.19.0"},
        "model": {"provider": "openrouter", "name": "m"},
        "alerts": {"notify": [{"secret": "TOLD"}]},
        "agent": {"toolsets": ["terminal", "browser"], "mcp": {"time": {"command": "uvx", "args": ["time"]}}},
        "secrets": secrets("OPENROUTER_API_KEY", "TOLD"),
    }
    plan, software, neighbour = make_plan(load(values)), tmp_path / "opt", Stack(tmp_path, "bolt")
    roles = json.dumps([{"name": role.name, "variables": role.variables} for role in plan.roles])
    needed = set(re.findall(f'"{plan.layout.software}/(\\w+/[^/"]+)', roles))
    assert len(needed) == 5
    for name in (*needed, *(f"{each}-old" for each in needed)):
        (software / name).mkdir(parents=True)
        (software / name / ("agent-browser" if name.startswith("browser") else ".complete")).touch()
    roles = json.loads(roles.replace(plan.layout.software, str(software)))
    record = {"plan": {"hermes_command": "/usr/bin/hermes", "roles": roles}}
    neighbour.write(named_in, json.dumps(roles if named_in == "roles.json" else record))

    def left():
        cleanup.tidy(str(stack.policy), None, str(software))
        return {str(each.relative_to(software)) for each in software.glob("*/*")}

    assert left() == needed
    (neighbour.policy / named_in).unlink()
    assert left() == set()


def test_an_installation_that_is_a_mount_stays(stack, tmp_path, monkeypatch):
    (lent := tmp_path / "opt/broker/1").mkdir(parents=True)
    (lent / ".complete").touch()
    monkeypatch.setattr(deletion, "_mount_points", lambda: [str(lent.resolve())])
    cleanup.tidy(str(stack.policy), None, str(tmp_path / "opt"))
    assert (lent / ".complete").exists()
