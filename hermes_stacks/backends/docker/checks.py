"""Every container of the stack, the client's own included, as the engine reports it."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pytest
from testinfra.host import Host

from hermes_stacks.backends import docker
from hermes_stacks.errors import printable
from hermes_stacks.host_agent.launcher.authorities import BUNDLE_IN_CONTAINER, HOST_BUNDLES
from hermes_stacks.host_agent.sandbox.hermes_mounts import is_for_sandboxes
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import backend_is, check, control, expect, expect_none
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.observations import broken_sandboxes, process_status
from hermes_stacks.proof.sandbox_facts import SandboxFacts
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import Tree

_ON_DOCKER = backend_is("docker")
_REPLACE = "remove the container, and Hermes makes a new one; run `up` if other checks fail too"
_TASK = "hermes-task-id"
_GREETING = "import socket as s, sys; c = s.socket(s.AF_UNIX); c.connect(sys.argv[1]); print(c.recv(12))"
_CAPABILITY_BITS = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "SETGID": 6, "SETUID": 7}
# cgroup v2's file, then v1's.
_CGROUP_FILES = {"memory": "memory.max memory/memory.limit_in_bytes", "processes": "pids.max pids/pids.max"}
# Each makes a user namespace anew. The running engine has had its own since it started.
_AS_AFTER_A_REBOOT = {
    "docker": "rootlesskit --net=slirp4netns --copy-up=/etc --copy-up=/run dockerd --version",
    "podman": """
        unshare --user sleep 60 >&- 2>&- & trap "kill $!" EXIT
        while [ /proc/$!/ns/user -ef /proc/self/ns/user ]; do sleep 0.05; done
        for kind in uid gid; do
            new${kind}map $! 1 $(grep -m 1 "^$USER:" /etc/sub$kind | cut -d: -f2,3 | tr : ' ') || exit
        done
    """,
}


@pytest.fixture(scope="module")
def containers(sandbox_facts: SandboxFacts, account: Host, plan: Plan, subject: Subject) -> list[Tree]:
    guard = f"{plan.layout.policy}/docker"
    found = account.check_output("%s list-sandboxes", guard).split()
    # One that ends meanwhile makes `inspect` fail, and is simply left out.
    listed = json.loads(account.run("%s inspect" + " %s" * len(found), guard, *found).stdout) if found else []
    if subject.request.replaces_sandbox:
        listed = [each for each in listed if "verify-" in (each["Config"]["Labels"] or {}).get(_TASK, "")]
        control(listed, "the proof's own container was not listed")
    return list(listed)


def _expect_of_each(containers: list[Tree], findings_of: Callable[[Tree], Iterable[str]]) -> None:
    expect_none(
        [f"{each['Name'].lstrip('/')} {finding}" for each in containers for finding in findings_of(each)]
    )


@check(
    "docker.engine",
    "The container engine runs as the stack's account, without root or a port, and could start again.",
    "run `up`; remove the engine's overrides with `systemctl --user revert`, and reinstall a damaged package",
    when=lambda plan: _ON_DOCKER(plan) and plan.sandbox.engine,
)
def engine_is_rootless(account: Host, plan: Plan) -> None:
    answer = account.run("%s info --format %s", f"{plan.layout.policy}/docker", "{{json .}}")
    expect(answer.succeeded, f"the engine does not answer: {answer.stderr.strip()[:300]}")
    info = json.loads(answer.stdout)
    expect(not info.get("ServerErrors"), "the engine does not answer")
    rootless = "name=rootless" in (info.get("SecurityOptions") or []) or info.get("host", {}).get(
        "security", {}
    ).get("rootless")
    expect(rootless, "the engine that answers is not rootless")
    expect_none([each.splitlines()[0] for each in info.get("Warnings") or () if "API is accessible" in each])
    start = account.run("timeout 60 bash -c %s", _AS_AFTER_A_REBOOT[plan.stack.docker.runtime])
    expect(
        start.succeeded,
        f"it would not start after a reboot: {start.stderr.rpartition('error: ')[2].strip()[-300:]}",
    )


@check(
    "docker.working",
    "The agent's running containers can run commands, and no folder that they mount has been replaced.",
    when=lambda plan: _ON_DOCKER(plan) and plan.sandbox.broken,
    stage="verify",
    needs_sandboxes=True,
)
def containers_work(account: Host, plan: Plan) -> None:
    expect_none(broken_sandboxes(account, plan.sandbox.broken))


@check(
    "docker.privileges",
    "Containers have only the capabilities that the stack leaves them.",
    _REPLACE,
    when=_ON_DOCKER,
)
def capabilities_are_dropped(containers: list[Tree], sandbox_facts: SandboxFacts, plan: Plan) -> None:
    allowed = docker.capabilities_of(plan.stack)

    def findings(container: Tree) -> Iterable[str]:
        config = container["HostConfig"]
        if config["Privileged"]:
            yield "is privileged"
        if "BoundingCaps" not in container and "ALL" not in (config["CapDrop"] or []):
            yield "keeps the default capabilities"
        granted = container.get("BoundingCaps") or config["CapAdd"] or []
        yield from (f"has {name}" for name in granted if name.removeprefix("CAP_") not in allowed)
        options = config["SecurityOpt"] or []
        if not {"no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"} & set(options):
            yield "lacks no-new-privileges"
        yield from (f"has {option}" for option in options if "unconfined" in option)
        yield from (
            f"shares the host's {key}"
            for key in ("PidMode", "IpcMode", "NetworkMode")
            if config[key] == "host"
        )
        if plan.stack.network == "none" and set(container["NetworkSettings"].get("Networks") or ()) - {
            "none"
        }:
            yield "has a network"

    _expect_of_each(containers, findings)
    bounding = int(process_status(sandbox_facts.status)["CapBnd"], 16)
    expect(
        bounding == sum(1 << _CAPABILITY_BITS[name] for name in allowed), f"the kernel grants {bounding:#x}"
    )


@check(
    "docker.limits",
    "Containers have the stack's CPU, memory and process limits, and the kernel enforces them.",
    _REPLACE,
    when=lambda plan: _ON_DOCKER(plan) and any(docker.limits_of(plan.stack).values()),
)
def limits_are_enforced(containers: list[Tree], sandbox: Host, plan: Plan) -> None:
    limits = docker.limits_of(plan.stack)
    wanted = {
        "cpus": round(limits["cpus"] * 1e9),
        "memory": limits["memory"] * 2**20,
        "processes": limits["processes"],
    }
    keys = {"cpus": "NanoCpus", "memory": "Memory", "processes": "PidsLimit"}
    _expect_of_each(
        containers,
        lambda container: (
            f"has {keys[name]} {container['HostConfig'][keys[name]]}, should be {amount}"
            for name, amount in wanted.items()
            if amount and abs((container["HostConfig"][keys[name]] or 0) - amount) > (name == "cpus")
        ),
    )
    for name, files in _CGROUP_FILES.items():
        found = sandbox.run(f"cd /sys/fs/cgroup; cat {files} 2>/dev/null").stdout.strip()
        expect(
            not wanted[name] or found == str(wanted[name]),
            f"the kernel's limit on {name} is {found or 'absent'}",
        )
    quota = sandbox.run(
        "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_{quota,period}_us 2>/dev/null"
    ).stdout.split()
    held = (
        len(quota) == 2 and quota[0].isdigit() and abs(int(quota[0]) / int(quota[1]) - limits["cpus"]) < 0.01
    )
    expect(held or not limits["cpus"], f"the kernel's CPU quota is {' '.join(quota) or 'absent'}")


@check("docker.tmpfs", "In-memory folders have the stack's sizes.", _REPLACE, when=_ON_DOCKER)
def tmpfs_is_sized(containers: list[Tree], sandbox: Host, plan: Plan) -> None:
    sizes = docker.tmpfs_of(plan.stack)
    _expect_of_each(
        containers,
        lambda container: (
            f"does not limit {path} to {size}MiB"
            for path, size in sizes.items()
            if f"size={size}m" not in (container["HostConfig"].get("Tmpfs") or {}).get(path, "").split(",")
        ),
    )
    found = sandbox.check_output("stat -f -c '%%b %%S'" + " %s" * len(sizes), *sizes).splitlines()
    for (path, size), (blocks, block_size) in zip(sizes.items(), map(str.split, found), strict=True):
        expect(
            int(blocks) * int(block_size) == size * 2**20, f"the kernel does not limit {path} to {size}MiB"
        )


@check(
    "docker.mounts",
    "Containers see only the stack's mounts, Hermes's skills and the host's certificate authorities.",
    _REPLACE,
    when=_ON_DOCKER,
)
def mounts_are_listed(containers: list[Tree], plan: Plan) -> None:
    home = plan.layout.home
    listed = {
        tuple(volume.split(":")[:2]): not volume.endswith(":ro")
        for volume in docker.volumes_of(plan.context, with_logins=True)
    } | {(bundle, BUNDLE_IN_CONTAINER): False for bundle in HOST_BUNDLES}

    def findings(container: Tree) -> Iterable[str]:
        for mount in container["Mounts"]:
            # An image's own volumes are anonymous.
            if mount["Type"] == "tmpfs" or re.fullmatch(r"[0-9a-f]{64}", mount.get("Name") or ""):
                continue
            source = mount["Source"].removeprefix("/host_mnt")  # Docker Desktop's prefix
            writable = mount["RW"]
            from_hermes = is_for_sandboxes(
                Path(home), plan.context.shared_with_commands, Path(source), writable
            )
            if listed.get((source, mount["Destination"])) != writable and not from_hermes:
                yield f"mounts {source}{', writable' if writable else ''}"

    _expect_of_each(containers, findings)


@check(
    "docker.screen",
    "The desktop starts in a container and can be driven there, and no port leads to it.",
    "build the image from images/desktop; remove a container that publishes a port",
    when=lambda plan: plan.stack.agent.screen,
)
def screen_is_private(containers: list[Tree], hermes: HermesTools, sandbox: Host) -> None:
    _expect_of_each(
        containers, lambda each: (f"publishes {port}" for port in each["HostConfig"]["PortBindings"] or ())
    )
    expect(sandbox.run("cua-driver --version").succeeded, "the image has no cua-driver that starts")
    started = hermes.ability("screen")
    expect("socket" in started, printable(f"the desktop did not start: {str(started.get('error'))[-300:]}"))
    expect(
        "RFB 003" in sandbox.run("python3 -c %s %s", _GREETING, started["socket"]).stdout,
        "it does not answer",
    )
    # Docker's own resolver listens on 127.0.0.11.
    listening = sandbox.run("cat /proc/net/tcp /proc/net/tcp6 | grep ' 0A ' | grep -v ': 0B00007F:'").stdout
    ports = [str(int(port, 16)) for port in re.findall(r"(?m)^ *\d+: \w+:(\w+)", listening)]
    expect(not ports, f"the desktop listens on the TCP port {', '.join(ports)}")
