"""The copies of the stack's persona, skills and jobs in a home, beside the agent's own."""

import base64
import json
import socket
import subprocess
from pathlib import Path

import pytest

from hermes_stacks.host_agent.in_hermes import outbox
from hermes_stacks.host_agent.observe.findings import by_subject
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.update import agent_files, claims

JOB = {"prompt": "p", "schedule": {"kind": "interval", "minutes": 5}, "enabled": True, "stack_timezone": ""}
SKILL = f"{agent_files.SKILLS}/crm/SKILL.md"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home/cron").mkdir(parents=True)
    (tmp_path / "home/SOUL.md").write_text("own")
    (tmp_path / "home/cron/jobs.json").write_text('{"jobs": [{"id": "a1", "prompt": "own"}]}')
    return tmp_path / "home"


def put(home, files=(), jobs=None):
    contents = {path: {"base64": base64.b64encode(b"ours").decode(), "executable": False} for path in files}
    (home.parent / agent_files.CONTENTS).write_text(json.dumps(contents))
    (home.parent / agent_files.WANTED).write_text(json.dumps({"jobs": jobs or {}}))
    agent_files.put_in_place(str(home.parent), str(home), None)
    assert faults(home) == {}


def faults(home):
    return by_subject(agent_files.faults(str(home.parent), str(home), None))


def stored(home):
    return json.loads((home / "cron/jobs.json").read_text())["jobs"]


def test_what_is_removed_goes_and_the_agents_own_comes_back(home):
    put(home, [agent_files.SOUL, SKILL, "scripts/hermes-stacks-a.sh"], {"stack-a": JOB})
    assert (home / "SOUL.md").read_text() == "ours"
    (home / "scripts/state.txt").touch()
    put(home)
    assert (home / "SOUL.md").read_text() == "own"
    assert stored(home) == [{"id": "a1", "prompt": "own"}]
    left = {str(path.relative_to(home)) for path in home.rglob("[!.]*")}
    assert left == {"SOUL.md", "cron", "cron/jobs.json", "scripts", "scripts/state.txt", "skills"}


def test_a_link_in_place_of_a_skill_is_removed_and_not_followed(home, tmp_path):
    put(home, [SKILL])
    (elsewhere := (home / SKILL).parent.rename(tmp_path / "elsewhere")).joinpath("more").touch()
    (home / SKILL).parent.symlink_to(elsewhere)
    assert list(faults(home).values()) == ["is not in the stack"]
    put(home, [SKILL])
    assert {path.name for path in elsewhere.iterdir()} == {"SKILL.md", "more"}


def test_a_job_keeps_its_next_run_unless_its_times_change(home):
    put(home, jobs={"stack-a": JOB})
    ran = [
        stored(home)[0],
        stored(home)[1] | {"next_run_at": "soon", "last_run_at": "lately", "workdir": "/"},
    ]
    (home / "cron/jobs.json").write_text(json.dumps({"jobs": ran}))
    assert faults(home) == {"the job a": "has another workdir"}
    for change, next_run in (({"prompt": "q"}, "soon"), ({"stack_timezone": "UTC"}, None)):
        put(home, jobs={"stack-a": JOB | change})
        assert (stored(home)[1]["next_run_at"], stored(home)[1]["last_run_at"]) == (next_run, "lately")


def test_a_damaged_list_of_jobs_is_never_overwritten(home):
    (home / "cron/jobs.json").write_text("{")
    put(home)
    with pytest.raises(Refused, match="is damaged"):
        put(home, jobs={"stack-a": JOB})
    assert (home / "cron/jobs.json").read_text() == "{"


def test_a_picked_port_is_free_and_is_kept(tmp_path):
    def pick(folder):
        wanted = {
            "account": None,
            "owner": "p/a",
            "paths": {},
            "mounts": {},
            "exclusive": [],
            "pick": ["api"],
        }
        (tmp_path / folder).mkdir(exist_ok=True)
        return claims.claim(str(tmp_path / folder / "a"), wanted, [], False)["api"]

    port = pick("first")
    with socket.create_server(("127.0.0.1", port)):
        assert pick("first") == port
        assert pick("second") != port


def test_the_outbox_takes_only_from_its_folders_and_has_a_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_LARGEST", 10)
    (work := tmp_path / "work's [1]").mkdir()
    policy = {"home": tmp_path / "home", "host_names": [], "sendable": [str(work)]}
    box = outbox.Outbox(policy, lambda command: subprocess.getoutput(command))
    (tmp_path / "private").write_text("a")
    (work / "link").symlink_to(tmp_path / "private")
    (work / "large").write_bytes(bytes(11))
    assert [box.fetch(f"{work}/{name}") for name in ("link", "../private", "large", "gone", ".")] == [
        None
    ] * 5
    for number in range(20):
        (work / "$(a) b").write_text(f"{number:10}")
        assert Path(box.fetch(f"{work}/$(a) b")).read_text() == f"{number:10}"
    assert len(list(box.folder.iterdir())) == 6
