"""`promote_from`, between two stacks in a temporary home."""

import threading
import time
from dataclasses import replace

import pytest

from hermes_stacks.cli.fleet import Outcome, run_all
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.update import running
from hermes_stacks.operations import promotion
from hermes_stacks.operations.update import run
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.promotions import in_order
from hermes_stacks.trees import merge
from tests.support.offline import secrets

SKILL = "---\nname: crm\ndescription: Looks up.\n---\n"
VALUES = {
    "backend": "docker",
    "host": "gw1",
    "install": {"pypi": "0.19.0"},
    "image": "debian:12",
    "gateway": {"api": {}},
    "secrets": secrets("API_SERVER_KEY", "KEY"),
    "agent": {
        "soul": "one/SOUL.md",
        "skills": ["one"],
        "jobs": {"sync": {"schedule": "every 1h", "script": "one/sync.sh"}},
        "mcp": {"time": {"command": "uvx", "args": ["time==1"]}, "crm": {"url": "https://a.example.com"}},
    },
}


@pytest.fixture
def plan(load, tmp_path):
    for folder, text in {"one": "1", "same": "1", "two": "2"}.items():
        (tmp_path / folder).mkdir()
        for name, head in {"SOUL.md": "", "SKILL.md": SKILL, "sync.sh": "echo "}.items():
            (tmp_path / folder / name).write_text(head + text)
    return lambda change, name="prod": make_plan(with_digests(load(merge(VALUES, change), name)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"install": {"pypi": None, "version": "0.23.5"}}, "Hermes: 0.23.5 here, and 0.19.0 in staging"),
        ({"image": "debian:13"}, "the image: debian:13 here, and debian:12 in staging"),
        ({"image": {"archive": "two/SOUL.md"}}, "the image: from `image.archive`"),
        ({"agent": {"soul": "two/SOUL.md"}}, "the persona: staging has another"),
        (
            {"agent": {"skills": ["two"]}},
            "the skill crm: staging has another skills/hermes-stacks/crm/SKILL.md",
        ),
        ({"agent": {"jobs": {"sync": {"script": "two/sync.sh"}}}}, "the script of the job sync"),
        ({"agent": {"mcp": {"time": {"args": ["time==2"]}}}}, 'the MCP server time: ["uvx", "time==2"] here'),
        (
            {"agent": {"mcp": {"new": {"url": "https://b.example.com"}}}},
            "the MCP server new: staging has none",
        ),
    ],
)
def test_each_unproven_part_is_named(plan, change, words):
    wanted = promotion.new_parts(plan(change), plan({}))
    (line,) = promotion.differences(wanted, plan({}, "staging"))
    assert words in line
    assert promotion.differences(wanted, plan(change, "staging")) == []


@pytest.mark.parametrize(
    "change",
    [
        {"host": "gw2", "limits": {"memory": "8GiB"}, "env": {"K": {"secret": "KEY"}}},
        {
            "agent": {
                "mcp": {"crm": {"url": "https://b.example.com"}, "time": {"env": {"K": {"secret": "KEY"}}}}
            }
        },
        {"agent": {"soul": "same/SOUL.md", "skills": ["same"]}},
        {"agent": {"skills": [], "mcp": None}},
    ],
)
def test_secrets_limits_addresses_and_removals_need_no_promotion(plan, change):
    assert promotion.new_parts(plan(change), plan({})) == {}


def test_up_asks_the_other_stacks_host_and_only_for_what_is_new(hosts, monkeypatch):
    """`prod`, on the host `b`, is promoted from `acme`."""
    (soul := hosts.project.root / "SOUL.md").write_text("one")
    hosts.file.write_text(hosts.file.read_text() + "  hermes:agent: {soul: SOUL.md}\n")
    hosts.project.stack_path("prod").write_text(
        hosts.file.read_text().replace("address: a", "address: b") + "  hermes:promote_from: acme\n"
    )
    states = {"acme": hosts.state, "prod": {}}

    def up(name):
        hosts.state = states[name]
        hosts.up(name=name)

    with pytest.raises(StackError, match="the persona: acme has none"):
        up("prod")
    up("acme")
    up("prod")
    soul.write_text("two")
    with monkeypatch.context() as failing, pytest.raises(StackError, match="NOT proven"):  # noqa: PT012
        failing.setattr(run, "prove", lambda *_: run.Report("acme", "", "", "", error="no"))
        up("acme")
    assert not (hosts.policy("a") / running.STAMP).exists()
    with pytest.raises(StackError, match=r"(?s)this is new: the persona.*last proof of acme does not hold"):
        up("prod")
    assert (hosts.root / "b/.local/state/hermes-stacks/prod/hermes/SOUL.md").read_text() == "one"

    soul.write_text("one")
    hosts.file.unlink()
    up("prod")


def test_a_tag_that_has_moved_is_refused(stack, monkeypatch):
    update, before = run.update, stack.in_force()
    monkeypatch.setattr(
        run, "update", lambda site, desired, say: update(site, replace(desired, proven_image="sha256:1"), say)
    )
    with pytest.raises(StackError, match="not the image that was proven"):
        stack.up(2)
    assert stack.in_force() == before


def test_a_stack_waits_for_its_source_and_no_other():
    sources, ended, other_ran = {"a-prod": "b-staging", "b-staging": "c-dev"}, [], threading.Event()

    def job(name, _):
        if name == "c-dev":
            assert other_ran.wait(30)
            time.sleep(0.1)
        ended.append(name)
        other_ran.set()
        return Outcome(name, "ok")

    run_all(in_order(["a-prod", "b-staging", "c-dev", "other"], sources), job, 4, after=sources)
    assert ended == ["other", "c-dev", "b-staging", "a-prod"]


def test_check_refuses_a_source_that_is_missing_or_waits_itself(project):
    for name, source in {"prod": "stagin", "staging": None, "x": "y", "y": "x", "z": "x"}.items():
        project.stack(name, {"backend": "local", "promote_from": source})
    rows = project.json("check", expect=2)
    assert "did you mean `staging`" in rows["prod"]["error"]
    assert "x > y > x" in rows["x"]["error"]
    assert [name for name, row in rows.items() if row["status"] == "ok"] == ["staging", "z"]
    assert project.json("list")["z"]["promote_from"] == "x"
