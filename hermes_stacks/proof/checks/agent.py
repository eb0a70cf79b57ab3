"""Whether the agent can do its work: what reaches the model, and what reaches the chat."""

import json
import re
import shlex
from collections.abc import Iterator

import pytest
from testinfra.host import Host

from hermes_stacks.host_agent.in_hermes.job_rules import STACK_JOB, held_jobs
from hermes_stacks.host_agent.update.agent_files import SKILLS, SOUL
from hermes_stacks.host_agent.update.seals import HOME_MARKER
from hermes_stacks.plan import agent, tools
from hermes_stacks.plan.planner import Plan
from hermes_stacks.plan.wall import nests_sandboxes
from hermes_stacks.proof.catalogue import RecordProperty, check, expect, expect_none
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.later_checks import AFTER_THE_SWITCH
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import Tree, lookup


def _lost_on_the_way(plan: Plan, loaded: Tree) -> Iterator[str]:
    stated = plan.stack.agent
    for soul in (file.text.strip() for file in plan.context.files if file.path == SOUL):
        if loaded["soul"].startswith("[BLOCKED"):
            yield f"Hermes withholds the persona from the model: {loaded['soul'][:200]}"
        elif loaded["soul"] != soul:
            yield "the model gets another persona, or only a part of one that is too long"
    for name, folder in loaded["skills"].items():
        if not folder.endswith(f"/{SKILLS}/{name}"):
            yield f"Hermes does not load the stack's skill {name}: {folder}"
    for name in stated.jobs:
        if reason := loaded["jobs"].get(name, "it is not in its list"):
            yield f"Hermes would never run the job {name}: {reason}"
    if stated.timezone and loaded["timezone"] != stated.timezone:
        yield f"Hermes does not keep the time of {stated.timezone}; the host may lack the package tzdata"


@check(
    "agent.contents",
    "The persona, skills, credential files, jobs and time zone are the stack's, and Hermes loads them.",
    "run `up`; reword a persona or prompt that Hermes blocks, and rename a skill whose name is taken",
    when=AFTER_THE_SWITCH["agent.contents"],
    needs_sandboxes=True,
)
def contents_are_loaded(subject: Subject, plan: Plan, request: pytest.FixtureRequest) -> None:
    expect_none(subject.findings("agent"))
    hermes: HermesTools = request.getfixturevalue("hermes")
    names = [skill.name for skill in agent.skills_of(plan.context).values()]
    expect_none(list(_lost_on_the_way(plan, hermes.ability("contents", names))))


@check(
    "agent.files",
    "Commands find the stack's skills and credential files.",
    "run `up`; an image with a user of its own must let it enter /root, and have that as its HOME",
    when=lambda plan: (
        (plan.stack.agent.skills or plan.stack.agent.credential_files)
        and not (plan.stack.is_cloud or nests_sandboxes(plan.sandbox))
    ),
    stage="verify",
)
def files_reach_commands(sandbox: Host, plan: Plan) -> None:
    home = "~/.hermes" if plan.stack.has_sandbox else '"$HERMES_HOME"'
    findings = [
        f"commands lack {home}/{name}"
        for name in plan.stack.agent.credential_files
        if sandbox.run(f"test -f {home}/%s", name).failed
    ]
    # The model is told a skill's path on Hermes's host, unless the commands run on another.
    skills = f"{home}/{SKILLS}" if plan.sandbox.target else shlex.quote(f"{plan.layout.home}/{SKILLS}")
    for skill in agent.skills_of(plan.context).values():
        if sandbox.run(f"test -r {skills}/{shlex.quote(skill.name)}/SKILL.md").failed:
            findings.append(f"commands lack the files of the skill {skill.name}")
    expect_none(findings)


@check(
    "agent.jobs",
    "No job of the stack failed when it last ran.",
    "correct the job and run `up`; after an outage, run `hermes-stacks hermes STACK -- cron run stack-NAME`",
    when=lambda plan: plan.stack.agent.jobs,
    stage="verify",
)
def jobs_succeed(hermes: HermesTools, plan: Plan) -> None:
    found = hermes.ability("last_errors")
    errors = {name: found.get(STACK_JOB + name) for name in plan.stack.agent.jobs}
    expect_none([f"the job {name} failed: {error}" for name, error in errors.items() if error])


def _patch_policy(plan: Plan, key: str) -> Tree:
    """Returns one section of the patch policy. It is empty for a generation that is older than the key."""
    found = lookup(plan.policy_files, ("enter.json", "data", "mends", key))
    return found if isinstance(found, dict) else {}


@check(
    "agent.own_jobs",
    "The agent's own jobs are within `agent.own_jobs`, and choose no endpoint, script or folder.",
    "run `hermes-stacks hermes STACK -- cron remove ID`, or `resume` in its place to allow the job as it is",
    when=lambda plan: plan.stack.gateway and _patch_policy(plan, "own_jobs"),
)
def own_jobs_keep_the_rules(subject: Subject, account: Host, record_property: RecordProperty) -> None:
    path = f"{subject.plan.layout.home}/cron/jobs.json"
    text = account.run("test -e %s || echo '{\"jobs\": []}'; cat %s", path, path).stdout
    try:
        jobs = list(map(dict, json.loads(text.removeprefix("\ufeff"), strict=False)["jobs"]))
        held = held_jobs(jobs, _patch_policy(subject.plan, "own_jobs"))
        findings = [f"the job {key[:40]!a} does not run: {rule[:200]!a}" for key, rule in held.items()]
    except (ValueError, TypeError, KeyError):
        findings = [f"{path} cannot be read"]
    if findings and subject.request.candidate:  # the old generation would go on running them
        record_property("warning", f"Of the agent's own jobs, {'; '.join(findings)}. See `status`.")
        pytest.skip("some of the agent's own jobs do not run")
    expect_none(findings)


def _servers(plan: Plan) -> list[str]:
    servers = plan.config.get("mcp_servers")
    listed = servers.items() if isinstance(servers, dict) else ()
    return [name for name, server in listed if lookup(server, ("enabled",)) is not False]


def _has_an_outage(subject: Subject, name: str, reason: str) -> bool:
    """Returns whether an update found a remote MCP server down whose settings it did not change.

    The old agent lacks that server too.
    """
    server = subject.plan.config["mcp_servers"][name]
    if not subject.request.candidate or "url" not in server or re.search(r"\b40[13]\b", reason):
        return False
    before = subject.observed.generation
    return bool(before and lookup(before.plan.config, ("mcp_servers", name)) == server)


@check(
    "agent.tools",
    "The model gets the tools of each toolset and MCP server, and none that the stack does not list.",
    "give a toolset the key or program that it needs; MCP servers log to logs/mcp-stderr.log in the Hermes "
    "home",
    when=lambda plan: (
        plan.stack.agent.toolsets is not None
        or _servers(plan)
        or ("isolated" in plan.sandbox.guarantees and _patch_policy(plan, "tools"))
    ),
)
def tools_reach_the_model(
    hermes: HermesTools, subject: Subject, plan: Plan, record_property: RecordProperty
) -> None:
    if listed := _patch_policy(plan, "tools"):
        unlisted = hermes.ability("unlisted_tools", listed["names"], listed["toolsets"])["tools"]
        expect(not unlisted, f"the model can also get {', '.join(unlisted)}")
    toolsets, servers = tools.toolsets_of(plan.stack), _servers(plan)
    if toolsets is None and not servers:
        return
    wanted = [*(toolsets or ()), *servers]
    found = hermes.ability("tools", tools.platforms_of(plan.stack), wanted)
    offered = {tool for each in found["offered"].values() for tool in each}
    counts = {name: len(offered.intersection(found["within"][name])) for name in wanted}
    findings = [f"the toolset {name} has no tool that works" for name in toolsets or () if not counts[name]]
    for name in (name for name in servers if not counts[name]):
        reason = found["errors"].get(name, "Hermes lacks the extra `mcp`, or refuses its settings")
        finding = f"the MCP server {name} gives no tool ({reason})"
        if name in plan.stack.agent.mcp and not _has_an_outage(subject, name, reason):
            findings.append(finding)
        else:  # also for one under `settings`, where a released stack could have a broken one
            record_property("warning", f"{finding[0].upper()}{finding[1:]}.")
    if toolsets is not None and (
        others := offered.difference(*found["within"].values(), found["of_plugins"])
    ):
        findings.append(f"the model also gets {', '.join(sorted(others))}")
    expect_none(findings)
    if lacking := [name for name in servers if not counts[name]]:
        pytest.skip(f"no tool of {', '.join(lacking)} reaches the model")
    record_property(
        "remark", "Tools: " + (", ".join(f"{name} {count}" for name, count in counts.items()) or "none")
    )


def _limits_attachments(plan: Plan) -> bool:
    return lookup(plan.config, ("gateway", "strict")) is True and bool(plan.patch_policy.get("sendable"))


_ALLOW_NO_FOLDER = "run `up`; remove `media_delivery_allow_dirs` from `settings` and /etc/hermes"


@check(
    "cloud.attachments",
    "The agent cannot send a file of Hermes's host to a chat.",
    _ALLOW_NO_FOLDER,
    when=lambda plan: plan.stack.is_cloud and _limits_attachments(plan),
)
def host_files_are_not_attached(hermes: HermesTools, plan: Plan) -> None:
    marker = f"{plan.layout.home}/{HOME_MARKER}"
    expect(not hermes.ability("attachment", marker), f"the host's file {marker} can be sent")


@check(
    "agent.attachments",
    "The agent can send a file of the sandbox to a chat, and none of the host.",
    _ALLOW_NO_FOLDER,
    when=lambda plan: not plan.stack.is_cloud and _limits_attachments(plan),
)
def attachments_come_from_the_sandbox(
    hermes: HermesTools,
    sandbox: Host,
    subject: Subject,
    nonce: str,
    record_property: RecordProperty,
) -> None:
    plan = subject.plan
    # Upstream's bubblewrap plugin gives each command a new /tmp.
    has_tmp = not nests_sandboxes(plan.sandbox)
    if not (has_tmp or plan.stack.workspace.writable):
        pytest.skip("commands can keep no file to send")
    folder = "/tmp" if has_tmp else plan.sandbox.workdir
    own = f"{folder}/{nonce}.txt"
    link = f"{folder}/{nonce}-link.txt"
    marker = f"{plan.layout.home}/{HOME_MARKER}"
    is_isolated = "isolated" in plan.sandbox.guarantees
    sandbox.run("printf %%s %s > %s; ln -s %s %s", nonce, own, marker, link)
    try:
        for path in (marker, link) if is_isolated else ():
            expect(not hermes.ability("attachment", path), f"the host's file {marker} can be sent")
        sent = hermes.ability("attachment", own).get("text")
    finally:
        sandbox.run("rm -f %s %s", own, link)
    # An agent that cannot send files is no worse off under the new generation than under the old.
    if sent != nonce and subject.request.candidate:
        record_property("warning", "The agent CANNOT send files to a chat. Its image may lack `base64`.")
        pytest.skip("a file of the sandbox was not sent")
    expect(sent == nonce, "a file of the sandbox was not sent")
