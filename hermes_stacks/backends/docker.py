"""A hardened container. Hermes reaches the engine through our guard, which holds it to the stack."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Backend, Context, Role, Sandbox, refuse_all
from hermes_stacks.errors import Problem
from hermes_stacks.spec.blocks.docker import CAPABILITIES
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.text import is_within, overlap
from hermes_stacks.trees import Tree

DEFAULT_IMAGE = "nikolaik/python-nodejs:python3.11-nodejs20"  # Hermes 0.19's own
WORKDIR = "/workspace"
_DEFAULT_LIMITS = {"cpus": 1.0, "memory": 2048, "processes": 512}
_DEFAULT_TMPFS = {"/tmp": 512, "/var/tmp": 256, "/run": 64}
_NO_EXEC = ("/var/tmp", "/run")


def daemon_of(stack: Stack) -> str:
    return stack.docker.daemon or ("rootless" if stack.dedicated else "existing")


def limits_of(stack: Stack) -> Tree:
    """Zero is unlimited."""
    return _DEFAULT_LIMITS | stack.limits.model_dump(exclude_none=True, exclude={"disk"})


def tmpfs_of(stack: Stack) -> dict[str, int]:
    return _DEFAULT_TMPFS | stack.docker.tmpfs


def capabilities_of(stack: Stack) -> list[str]:
    dropped = stack.docker.cap_drop
    return [] if "ALL" in dropped else [name for name in CAPABILITIES if name not in dropped]


def image_of(context: Context) -> str:
    if digest := context.digests.get("image.archive") or context.digests.get("image.build"):
        return f"localhost/hermes-stacks/sandbox:{digest}"
    return (context.stack.image and context.stack.image.reference) or DEFAULT_IMAGE


def volumes_of(context: Context) -> list[str]:
    binds = [(context.layout.workspace, WORKDIR, context.stack.workspace.writable)]
    binds += [(mount.source, mount.target, mount.writable) for mount in context.mounts]
    return [f"{source}:{target}{'' if writable else ':ro'}" for source, target, writable in binds]


def _guard_policy(context: Context) -> Tree:
    stack, limits = context.stack, limits_of(context.stack)
    flags = ["--cap-drop=ALL", *(f"--cap-add={name}" for name in capabilities_of(stack))]
    flags += ["--security-opt=no-new-privileges", "--pull=never"]
    flags += [f"--cpus={limits['cpus']}"] if limits["cpus"] else []
    flags += [f"--{kind}={limits['memory']}m" for kind in ("memory", "memory-swap") if limits["memory"]]
    flags += [f"--pids-limit={limits['processes']}"] if limits["processes"] else []
    flags += ["--network=none"] if stack.network == "none" else []
    return {
        "engine": "docker",
        "rootless": daemon_of(stack) == "rootless",
        "home": context.layout.home,
        "flags": flags + stack.docker.extra_args,
        "tmpfs": {
            path: f"rw,{'noexec' if path in _NO_EXEC else 'exec'},nosuid,nodev,size={size}m"
            for path, size in tmpfs_of(stack).items()
        },
        "volumes": volumes_of(context),
        "variables": context.plain_variables,
        "secret_variables": context.secret_variables,
        "image": image_of(context),
    }


def _roles(context: Context) -> list[Role]:
    stack, layout, daemon = context.stack, context.layout, daemon_of(context.stack)
    limits = limits_of(stack)
    who = {"account": layout.account, "rootless": daemon == "rootless"}
    roles = []
    if daemon == "system":
        variables = {"account": layout.account, "config": stack.docker.daemon_config}
        roles.append(Role("hermes_docker_system", variables, needs_root_unless=("false",)))
    if daemon == "rootless":
        variables = {"account": layout.account, "data": layout.data, "config": stack.docker.daemon_config}
        roles.append(Role("hermes_docker_rootless", variables))
    source = {key.removeprefix("image."): path for key, path in stack.local_sources.items()}
    # Not the amounts: changing one must not run Ansible.
    needs = [name for name, amount in limits.items() if amount]
    variables = {"name": image_of(context), "limits": needs, **who, **source}
    return [*roles, Role("hermes_docker_image", variables, uploads=tuple(source))]


class DockerBackend(Backend):
    name = "docker"
    refuses = refuse_all(
        "limits.disk",
        "its quota needs XFS and leaves out the workspace, and elsewhere Hermes drops it with a warning",
        "use account.limits.disk",
    )

    def problems(self, context: Context) -> Iterator[Problem]:
        stack, daemon = context.stack, daemon_of(context.stack)
        if daemon == "rootless" and not stack.dedicated:
            yield Problem(
                "docker.daemon",
                "`rootless` sets up an engine for a dedicated account",
                "add `account: {mode: dedicated}`, or use `existing` with a rootless engine of your own",
            )
        if daemon == "system" and not stack.host.sudo:
            yield Problem("docker.daemon", "`system` needs root", "use `existing`, or allow sudo")
        if daemon == "existing" and stack.docker.daemon_config:
            yield Problem("docker.daemon_config", "an existing daemon is not ours to configure", "remove it")
        if 0 < (stack.limits.memory or 0) < 32:
            yield Problem("limits.memory", "is too little for a shell to start", "give at least 32MiB")
        taken = [WORKDIR, "/root", "/home", *tmpfs_of(stack)]
        for index, mount in enumerate(stack.mounts):
            if any(is_within(path, mount.target) for path in taken):
                yield Problem(f"mounts[{index}].target", "would hide a folder of the sandbox", "choose another")
        for path in stack.docker.tmpfs:
            if overlap(path, WORKDIR) or path == "/root":
                yield Problem(f"docker.tmpfs.{path}", "would hide the agent's files", "choose another folder")

    def sandbox(self, context: Context) -> Sandbox:
        stack, limits = context.stack, limits_of(context.stack)
        guard = f"{context.layout.policy}/docker"
        persistent = stack.persistent is not False
        writable = [WORKDIR] if stack.workspace.writable else []
        exposures = []
        if daemon_of(stack) != "rootless":
            exposures.append(
                "The account can use a Docker daemon that is not its own; where that runs as root, so can "
                "anything that Hermes runs outside the sandbox."
            )
        if unlimited := [name for name, amount in limits.items() if not amount]:
            exposures.append(f"The sandbox has no limit on: {', '.join(unlimited)}.")
        return Sandbox(
            workdir=WORKDIR,
            write_roots=[*writable, "/tmp", *(mount.target for mount in stack.mounts if mount.writable)],
            guarantees=frozenset(
                {
                    "isolated",
                    "isolated-tools",
                    "own-processes",
                    "private-tmp",
                    "no-new-privileges",
                    "only-listed-variables",
                    "host-workspace",
                }
            ),
            exposures=exposures,
            roles=_roles(context),
            config={
                "terminal": {
                    "cwd": WORKDIR,
                    "docker_image": image_of(context),
                    "docker_volumes": volumes_of(context),
                    "docker_network": stack.network == "open",
                    # The guard sets variables: Hermes would put their values in process arguments.
                    "docker_env": {},
                    "docker_forward_env": [],
                    "env_passthrough": [],
                    "docker_extra_args": [],
                    "docker_mount_cwd_to_workspace": False,
                    "docker_persist_across_processes": persistent,
                    "container_persistent": persistent,
                    "container_cpu": limits["cpus"],
                    "container_memory": limits["memory"],
                    "container_disk": 0,
                }
            },
            env={"HERMES_DOCKER_BINARY": guard},
            policy_files={"docker": {"script": "docker_guard"}, "docker.json": {"data": _guard_policy(context)}},
            reset=[guard, "remove-sandboxes"],
            discard=[guard, "discard-task"],
            without_hermes=[guard, "run", "--rm", "-w", WORKDIR, image_of(context)],
        )
