"""The SIF, and every instance of the stack, the client's own included, as the host's kernel has it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from testinfra.host import Host

from hermes_stacks.backends import singularity
from hermes_stacks.host_agent.launcher.authorities import BUNDLE_IN_CONTAINER
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import backend_is, check, control, expect, expect_none
from hermes_stacks.proof.observations import broken_sandboxes, process_status
from hermes_stacks.proof.sandbox_facts import SandboxFacts
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.text import is_within

_ON_APPTAINER = backend_is("singularity")
_REPLACE = "run `enter --reset` from the stack's policy folder, and Hermes starts a new instance"
_OWN_MOUNTS = re.compile(
    r"/|/(dev|proc|sys)(/.*)?|/root|/tmp|/var/tmp"
    r"|/etc/(hosts|localtime|resolv\.conf|passwd|group)|/usr/share/zoneinfo/.+"
)


@dataclass(frozen=True)
class Instance:
    name: str
    image: str
    process: dict[str, str]
    """Files of its first process, in the host's /proc."""


@pytest.fixture(scope="module")
def instances(
    sandbox_facts: SandboxFacts, account: Host, plan: Plan, subject: Subject, hermes_lacks: str
) -> Iterator[list[Instance]]:
    guard, stand_in = f"{plan.layout.policy}/apptainer", "verify-without-hermes"
    # One command, since the guard clears away an instance whose starter has ended.
    start = f"%s instance start - {stand_in} &&" if hermes_lacks else ": %s;"
    own = subject.request.replaces_sandbox and sandbox_facts.pid_namespace
    try:
        found = []
        for each in json.loads(account.check_output(f"{start} %s list-sandboxes", guard, guard)):
            if own and account.run("readlink /proc/%s/ns/pid", str(each["pid"])).stdout.strip() != own:
                continue
            names = ("status", "mountinfo", "cgroup", "net/route")
            answer = account.run(f"cd /proc/{int(each['pid'])} && tail -n +1 {' '.join(names)}")
            if answer.succeeded:  # one that ends meanwhile is left out
                texts = re.split(r"(?m)^==> .* <==\n", answer.stdout)[1:]
                found.append(Instance(each["instance"], each["img"], dict(zip(names, texts, strict=True))))
        control(found, "the proof's own instance was not listed")
        yield found
    finally:
        if hermes_lacks:
            account.run("%s instance stop %s", guard, stand_in)


@check(
    "singularity.image",
    "The image file (SIF) is the one that `up` built from the stack's image or definition.",
    when=_ON_APPTAINER,
)
def image_is_as_built(account: Host, plan: Plan) -> None:
    places = singularity.places_of(plan.context)
    record = account.run("cat %s.sha256", places.image).stdout.splitlines()
    from_source = len(record) == 2 and record[0] == f"# {places.source}"
    expect(from_source, f"{places.image} is not from the stack's source")
    found = account.run("sha256sum < %s", places.image).stdout[:64]
    expect(found == record[1][:64], f"{places.image} has changed since it was built")
    if plan.stack.dedicated:
        owned = account.run("find %s -writable -o ! -user root", places.cache).stdout.split("\n")[0]
        expect(not owned, f"{owned} is not root's alone")


@check(
    "singularity.working",
    "The agent's running instances can run commands, and no folder that they mount has been replaced.",
    when=lambda plan: _ON_APPTAINER(plan) and plan.sandbox.broken,
    stage="verify",
    needs_sandboxes=True,
)
def instances_work(account: Host, plan: Plan) -> None:
    expect_none(broken_sandboxes(account, plan.sandbox.broken))


def _mounts(instance: Instance) -> dict[str, bool]:
    """Maps each mount point of an instance to whether it is writable. A later mount covers earlier ones."""
    mounts: dict[str, bool] = {}
    for fields in map(str.split, instance.process["mountinfo"].strip().splitlines()):
        point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4])
        if point != "/":
            mounts = {other: writable for other, writable in mounts.items() if not is_within(other, point)}
        mounts[point] = "rw" in fields[5].split(",")
    return mounts


def _findings(instance: Instance, plan: Plan) -> Iterator[str]:
    if instance.image != singularity.places_of(plan.context).image:
        yield f"runs {instance.image}"
    status = process_status(instance.process["status"])
    if status["NoNewPrivs"] != "1" or int(status["CapEff"], 16):
        yield "has or can gain privileges"
    if len(status["NSpid"].split()) < 2:
        yield "shares the host's processes"
    if plan.stack.network == "none" and instance.process["net/route"].strip().splitlines()[1:]:
        yield "has a network"
    listed = (*plan.context.binds(singularity.WORKDIR), *plan.context.login_binds)
    binds = {target: writable for _, target, writable in listed}
    home = plan.layout.home
    read_only = ("/root/.hermes", "/sys/fs/cgroup", BUNDLE_IN_CONTAINER, f"{home}/skills", f"{home}/cache")
    for point, writable in _mounts(instance).items():
        # A mount inside a bound folder comes along with it, and keeps its own write permission.
        parent = max((target for target in binds if is_within(point, target)), key=len, default=None)
        if parent or any(is_within(point, folder) for folder in read_only):
            if writable and not (parent and binds[parent]):
                yield f"can write to {point}"
        elif not _OWN_MOUNTS.fullmatch(point):
            yield f"mounts {point}"


@check(
    "singularity.instances",
    "Instances run the stack's image without privileges, and have only its mounts and its network.",
    _REPLACE,
    when=_ON_APPTAINER,
)
def instances_are_confined(instances: list[Instance], plan: Plan) -> None:
    expect_none([f"{each.name} {finding}" for each in instances for finding in _findings(each, plan)])


def _cgroup(listing: str) -> str:
    return next((line[3:] for line in listing.splitlines() if line.startswith("0::")), "")


def _limit_findings(instance: Instance, account: Host, plan: Plan) -> Iterator[str]:
    folder = f"/sys/fs/cgroup{_cgroup(instance.process['cgroup'])}"
    files = {"cpus": "cpu.max", "memory": "memory.max", "processes": "pids.max"}
    for name, amount in singularity.limits_of(plan.stack).items():
        found = account.run("cat %s", f"{folder}/{files[name]}").stdout.split() or ["absent"]
        unit = int(found[1]) if len(found) > 1 else 2**20 if name == "memory" else 1
        if not (found[0].isdigit() and abs(int(found[0]) / unit - amount) < 0.01):
            yield f"has {files[name]} {' '.join(found)}"


@check(
    "singularity.limits",
    "The kernel holds instances, and the commands in them, to the stack's CPU, memory and process limits.",
    _REPLACE,
    when=lambda plan: _ON_APPTAINER(plan) and singularity.limits_of(plan.stack),
)
def limits_are_enforced(
    instances: list[Instance], sandbox: Host, account: Host, plan: Plan, hermes_lacks: str
) -> None:
    expect_none(
        [f"{each.name} {finding}" for each in instances for finding in _limit_findings(each, account, plan)]
    )
    if not hermes_lacks:
        own, first = (_cgroup(sandbox.check_output(f"cat /proc/{pid}/cgroup")) for pid in ("self", 1))
        expect(own == first, "commands run outside their instance's cgroup")
