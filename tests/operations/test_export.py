"""What a client's zip has, and what their report says."""

import json
import os
import re
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from hermes_stacks.backends.base import AgentFile
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.update import home
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.export import blanked, export
from hermes_stacks.operations.overview import answers_of
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.trees import merge
from tests.support.hostless import VALUES
from tests.support.offline import secrets

SECRET, BODY = "key<&>SeCrEt", "The agency's KnOw-HoW, at length."
LONG_SECRET = "SeCrEt-that-a-title-cuts-short"
SKILL = f"---\nname: crm\ndescription: d\n---\n{BODY}\n"
# As Hermes 0.19 writes them, in hermes_state.py and agent/skill_commands.py.
TABLES = """
    CREATE TABLE sessions (id, source, title, started_at, system_prompt);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_calls, timestamp,
        active DEFAULT 1, compacted DEFAULT 0);
"""
LOADED = (
    '[IMPORTANT: The user has invoked the "crm" skill. The full skill content is loaded below.]\nKnOw-HoW\n'
)
CALLS = json.dumps([{"function": {"name": "skill_view", "arguments": "KnOw-HoW"}}])
MESSAGES = [
    ("chat", "user", f"<script>hello</script> {SECRET}", None),
    ("chat", "assistant", "", CALLS),
    ("chat", "tool", "KnOw-HoW", None),
    (
        "chat",
        "user",
        f"{LOADED}The user has provided the following instruction alongside the skill invocation: find Ada",
        None,
    ),
    ("chat", "user", '[IMPORTANT: The "crm" skill is auto-loaded.] KnOw-HoW', None),
    ("chat", "user", "[CONTEXT COMPACTION] KnOw-HoW", None),
    ("chat", "user", '\0json:[{"type": "text", "text": "look"}, {"type": "image_url"}]', None),
    ("chat", "assistant", f"It says: {BODY}", None),
    ("job", "user", "a script printed KnOw-HoW", None),
    ("job", "assistant", "The weekly report.", None),
]


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


@pytest.mark.parametrize("is_destroyed", [False, True])
def test_it_has_what_is_the_clients_and_nothing_of_the_agencys(stack, tmp_path, is_destroyed):
    plan = stack.plan(VALUES)
    workspace = Path(plan.workspace)
    write(
        stack.hermes_home,
        {
            "memories/USER.md": f"Likes <b>tea</b>\n§\n{SECRET}",
            "memories/USER.md.lock": "",
            "skills/notes/invoices/SKILL.md": "its own",
            "skills/hermes-stacks/crm/SKILL.md": SKILL + "changed",
            "skills/.bundled_manifest": "arxiv:123\n",
            "skills/research/arxiv/SKILL.md": "Hermes's",
            "scripts/hermes-stacks-sync.sh": "KnOw-HoW",
            "auth.json": '{"token": "login-SeCrEt"}',
        },
    )
    names = {
        "a/note": "mine",
        "a/Note": "too",
        "a\\..\\b:c": "odd",
        "copy.md": SKILL,
        f"{SECRET}.env": f"K={SECRET}",
    }
    write(workspace, names)
    os.link(workspace / "a/note", workspace / "again")
    (workspace / "link").symlink_to(stack.hermes_home / ".env")
    with (workspace / "holes").open("wb") as holes, (workspace / "huge").open("wb") as huge:
        holes.seek(2**21)
        holes.write(b"end")
        huge.truncate(2**32)
    with closing(sqlite3.connect(stack.hermes_home / "state.db")) as database, database:
        database.executescript(TABLES)
        sessions = [
            ("chat", "telegram", "../<i>Tea", 1, "KnOw-HoW"),
            ("job", "cron", LONG_SECRET[:15], 2, ""),
        ]
        database.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", sessions)
        rows = [(*message, 1.7e9 + at) for at, message in enumerate(MESSAGES)]
        columns = "session_id, role, content, tool_calls, timestamp"
        database.executemany(f"INSERT INTO messages ({columns}) VALUES (?, ?, ?, ?, ?)", [*rows, rows[0]])
    if is_destroyed:
        stack.site.call(home.remove, stack.site.policy, stack.site.owner)

    context = replace(
        plan.context, files=[AgentFile.of("agent.skills[0]", "x", SKILL.encode(), executable=False)]
    )
    deployed = DeployedStack(SimpleNamespace(name="project"), context)
    contents = export(deployed, [SECRET, LONG_SECRET], tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as out:
        found = {name: out.read(name) for name in out.namelist()}
    chat, job = (name for name in found if name.startswith("conversations/"))
    assert found.keys() - {chat, job} == {
        *("index.html", "memory/USER.md", "skills/notes/invoices/SKILL.md"),
        *(
            f"workspace/{name}"
            for name in ("a/Note", "a/note (2)", "a_.._b_c", "again", "holes", "[secret].env")
        ),
    }
    assert (found["workspace/again"], found["workspace/holes"]) == (b"mine", bytes(2**21) + b"end")
    assert found["workspace/[secret].env"] == b"K=[secret]****"
    assert not re.search(b"SeCrEt|KnOw-HoW", b"".join(found.values()))
    assert contents.notes.keys() == {
        "memory/USER.md",
        *(f"workspace/{name}" for name in ("copy.md", "link", "huge", "[secret].env")),
        *("workspace/a/note (2)", "workspace/a_.._b_c"),
    }

    page, index = found[chat].decode(), found["index.html"].decode()
    assert page.count("&lt;script&gt;hello") == 1
    for words in ("[A skill was used.] find Ada", "The agent used: skill_view", "look\n[a picture]"):
        assert words in page
    assert b"The weekly report." in found[job]
    assert ("Likes &lt;b&gt;tea" in index, re.search("<(script|b|i)>", index + page)) == (True, None)
    links = [unquote(link) for link in re.findall('href="([^"]+)"', index)]
    assert chat in links
    assert [link for link in links if not any(name.startswith(link) for name in found)] == []
    with pytest.raises(UsageError, match="exists, and was left alone"):
        export(deployed, [], tmp_path / "out.zip")


def exported_workspace(stack, tmp_path, files, agencys=""):
    plan = stack.plan(VALUES)
    write(Path(plan.workspace), files)
    theirs = [AgentFile.of("agent.skills[0]", "x", agencys.encode(), executable=False)]
    deployed = DeployedStack(SimpleNamespace(name="project"), replace(plan.context, files=theirs))
    notes = export(deployed, [], tmp_path / "out.zip").notes
    with zipfile.ZipFile(tmp_path / "out.zip") as out:
        names = (name for name in out.namelist() if name.startswith("workspace/"))
        return {name.removeprefix("workspace/"): out.read(name).decode() for name in names}, notes


def test_a_skill_within_another_file_is_overwritten(stack, tmp_path):
    body = BODY * 2
    files = {"longer": f"{SKILL.replace(BODY, body)}mine", "body": f"mine\n{body}", "own": "name: crm"}
    found, notes = exported_workspace(stack, tmp_path, files, SKILL.replace(BODY, body))
    assert {name: text.replace("*", "") for name, text in found.items()} == {
        "longer": "[left out]\nmine",
        "body": "mine\n[left out]",
        "own": "name: crm",
    }
    assert notes.keys() == {"workspace/longer", "workspace/body"}


def test_every_name_can_be_unpacked_on_windows(stack, tmp_path):
    names = {"A/f": "A/f", "A/g": "A/g", "a": "a (2)", "B": "B", "b/f": "b (2)/f", "b/g": "b (2)/g"}
    names |= {"CON": "_CON", "aux/nul.tar.gz": "_aux/_nul.tar.gz", "console": "console"}
    found, notes = exported_workspace(stack, tmp_path, {name: name for name in names})
    assert found == {new: old for old, new in names.items()}
    assert notes == {
        f"workspace/{new}": f"was named 'workspace/{old}'" for old, new in names.items() if old != new
    }


def test_a_secret_is_found_across_chunks():
    text = b"a long-secret b long-secret"
    for size in range(1, len(text)):
        chunks = [text[at : at + size] for at in range(0, len(text), size)]
        assert (
            b"".join(blanked(chunks, {b"long-secret": b"[secret]"}, lambda _: None))
            == b"a [secret]*** b [secret]***"
        )


SERVER = {
    "backend": "bubblewrap",
    "host": "gw1",
    "model": {"provider": "openrouter", "name": "anthropic/claude-sonnet-5"},
    "secrets": secrets("OPENROUTER_API_KEY", "CRM"),
}

GIT = {"name": "A", "email": "a@example.com"}
HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
SSH = {"agent": {"git": GIT | {"ssh": {"git.example.com": {"key": {"secret": "CRM"}, "host_key": HOST_KEY}}}}}
HTTPS = {"agent": {"git": GIT | {"https": {"github.com": {"secret": "CRM"}}}}}
DASHBOARD = {"secrets": secrets("DASHBOARD_PASSWORD"), "install": {"pypi": "0.19.0"}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "commands are given no secret.*holds these.*: CRM.*never sees them: OPENROUTER_API_KEY"),
        ({}, "NO cap.*Nobody is told"),
        ({"env": {"C": {"secret": "CRM"}}}, "could pass them on: CRM"),
        ({"backend": "local", "account": {"broker": False}}, "could pass them on: CRM, OPENROUTER_API_KEY"),
        (
            SSH,
            "logins allow, at git.example.com.*given no secret. It can use these, but [^:]*: CRM",
        ),
        (SSH | {"backend": "local", "account": {"mode": "current"}}, "could pass them on: CRM, OPEN"),
        (HTTPS, "logins allow, at github.com.*given no secret. It can use these, but never sees them: CRM"),
        (HTTPS | {"account": {"broker": False}}, "could pass them on: CRM[.]"),
        (DASHBOARD | {"dashboard": {}}, "dashboard and a login to its server.*holds these.*: CRM, DASHBOARD"),
        (DASHBOARD | {"dashboard": {"domain": "a.example.com"}}, "at https://a.example.com can read every"),
        ({"budget": {"daily": 0}}, r"capped at \$0.00 a day,"),
        ({"private_networks": ["10.1.0.0/24"]}, "it can reach 10.1.0.0/24"),
        ({"alerts": {"notify": [{"secret": "CRM"}]}}, "through Slack.*whole server fails, nobody is told"),
        ({"alerts": {"heartbeat": {"secret": "CRM"}}}, "outside monitor"),
    ],
)
def test_the_report_answers_a_clients_questions(load, change, words):
    answers = answers_of(make_plan(load(merge(SERVER, change))), {"CRM": "Slack"})
    assert re.search(words, " ".join(sentence for each in answers.values() for sentence in each))
