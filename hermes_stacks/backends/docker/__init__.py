"""A hardened container. Hermes reaches the engine through our guard, which holds it to the stack."""

from collections.abc import Iterator

from hermes_stacks.backends.base import CONTAINER_GUARANTEES, Backend, Context, Role, Sandbox, because
from hermes_stacks.backends.keys import EGRESS, IMAGE, MOUNTS, keys
from hermes_stacks.backends.network import filter_for_commands
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.sandbox.shell import SHELL
from hermes_stacks.spec.blocks.docker import CAPABILITIES
from hermes_stacks.spec.images import DEFAULT_IMAGE, fully_qualified
from hermes_stacks.spec.proxy import proxy_variables
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.text import is_within, overlap
from hermes_stacks.trees import MISSING, Tree, lookup

WORKDIR = "/workspace"
_OWN_IMAGES = "localhost/hermes-stacks/sandbox"
_DEFAULT_LIMITS = {"cpus": 1.0, "memory": 2048, "processes": 512}
_DEFAULT_TMPFS = {"/tmp": 512, "/var/tmp": 256, "/run": 64}
# Podman runs inside the gateway's unit, and its setuid helpers and namespaces outlive it.
_PODMAN_CANNOT_HAVE = ("*",)
_NO_EXEC = ("/var/tmp", "/run")


def daemon_of(stack: Stack) -> str:
    return stack.docker.daemon or ("rootless" if stack.dedicated else "existing")


def engine_of(context: Context) -> list[str]:
    if context.stack.docker.runtime == "docker":
        return ["docker"]
    return ["podman", *(["--root", context.layout.engine] if daemon_of(context.stack) == "rootless" else [])]


def _uploaded(context: Context) -> dict[str, str]:
    image = context.stack.image
    return (
        image.model_dump(include={"archive", "build"}, exclude_none=True) if image and not image.push else {}
    )


def limits_of(stack: Stack) -> Tree:
    """Returns the container's CPU, memory and process limits, with defaults. Zero is unlimited."""
    return _DEFAULT_LIMITS | stack.limits.model_dump(exclude_none=True, exclude={"disk"})


def tmpfs_of(stack: Stack) -> dict[str, int]:
    return _DEFAULT_TMPFS | stack.docker.tmpfs


def capabilities_of(stack: Stack) -> list[str]:
    dropped = stack.docker.cap_drop
    return [] if "ALL" in dropped else [name for name in CAPABILITIES if name not in dropped]


def _fetcher(context: Context) -> str:
    """Returns who pulls or builds the image: `account`, `builder` or `root`.

    The account does not where it would need a way past its allowlist, or would see a registry login.
    """
    stack = context.stack
    if "archive" in _uploaded(context) or not (stack.account.egress or context.login_variables):
        return "account"
    return "builder" if daemon_of(stack) == "rootless" or stack.docker.runtime == "podman" else "root"


def _reference(context: Context) -> str:
    reference = context.image_reference or DEFAULT_IMAGE
    # Podman would ask which registry is meant.
    return fully_qualified(reference) if context.stack.docker.runtime == "podman" else reference


def image_of(context: Context) -> str:
    """Returns the image's name as the account's engine knows it."""
    for kind in _uploaded(context):
        return f"{_OWN_IMAGES}:{context.digests.get(f'image.{kind}')}"
    _, pinned, digest = _reference(context).partition("@sha256:")
    # An engine knows a digest only if it pulled the image itself.
    return (
        f"{_OWN_IMAGES}:sha256-{digest}" if pinned and _fetcher(context) == "builder" else _reference(context)
    )


def volumes_of(context: Context, *, with_logins: bool = False) -> list[str]:
    binds = context.binds(WORKDIR) + (context.login_binds if with_logins else [])
    return [f"{source}:{target}{'' if writable else ':ro'}" for source, target, writable in binds]


def _guard_policy(context: Context) -> Tree:
    stack, limits = context.stack, limits_of(context.stack)
    flags = ["--cap-drop=ALL", *(f"--cap-add={name}" for name in capabilities_of(stack))]
    flags += ["--security-opt=no-new-privileges", "--pull=never"]
    flags += ["--security-opt=label=disable"]  # SELinux would deny it the workspace
    flags += [f"--cpus={limits['cpus']}"] if limits["cpus"] else []
    flags += [f"--{kind}={limits['memory']}m" for kind in ("memory", "memory-swap") if limits["memory"]]
    flags += [f"--pids-limit={limits['processes']}"] if limits["processes"] else []
    flags += ["--network=none"] if stack.network == "none" else []
    if stack.docker.runtime == "podman":
        flags += ["--http-proxy=false"]
        flags += ["--network=slirp4netns"] if stack.network == "open" else []
    if network := filter_for_commands(context):
        network["state"] = f"{context.layout.tmp}/network"
    return {
        "engine": engine_of(context),
        "rootless": daemon_of(stack) == "rootless",
        "flags": flags + stack.docker.extra_args,
        "tmpfs": {
            path: f"rw,{'noexec' if path in _NO_EXEC else 'exec'},nosuid,nodev,size={size}m"
            for path, size in tmpfs_of(stack).items()
        },
        "volumes": volumes_of(context, with_logins=True),
        **context.guard_policy,
        "image": image_of(context),
        **network,
    }


def _engine_roles(context: Context) -> list[Role]:
    stack, layout, daemon = context.stack, context.layout, daemon_of(context.stack)
    own = {"account": layout.account, "userns": stack.user_namespaces}
    own |= {"engine": layout.engine} if daemon == "rootless" else {}
    if stack.docker.runtime == "podman":
        return [Role("hermes_podman", own, needs_root_unless=("podman", "unshare", "true"))]
    config = {"config": stack.docker.daemon_config}
    if daemon == "system":
        return [Role("hermes_docker_system", config, needs_root_unless=("false",))]
    if daemon == "rootless":
        return [Role("hermes_docker_rootless", own | config | {"variables": proxy_variables(stack)})]
    return []


def _image_role(context: Context) -> Role:
    stack, uploaded = context.stack, _uploaded(context)
    variables: Tree = {
        "name": image_of(context),
        "engine": engine_of(context),
        "account": context.layout.account,
        "rootless": daemon_of(stack) == "rootless",
        "variables": proxy_variables(stack),
        # Not the amounts: changing one must not run Ansible.
        "limits": [name for name, amount in limits_of(stack).items() if amount],
    }
    if (fetcher := _fetcher(context)) != "account":
        variables |= {"fetcher": fetcher, "daemon_config": stack.docker.daemon_config}
        variables |= context.login_variables | ({} if uploaded else {"reference": _reference(context)})
    return Role("hermes_image", variables | uploaded, uploads=tuple(uploaded))


class DockerBackend(Backend):
    name = "docker"
    enforces = keys(
        EGRESS,
        IMAGE,
        MOUNTS,
        "workspace.path workspace.writable network env persistent",
        "limits.cpus limits.memory limits.processes",
    )
    reasons = because(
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
        podman = stack.docker.runtime == "podman"
        if daemon == "system" and podman:
            yield Problem("docker.daemon", "Podman is always rootless here", "remove it")
        if (daemon == "existing" or podman) and stack.docker.daemon_config:
            yield Problem(
                "docker.daemon_config", "this stack sets up no Docker daemon to configure", "remove it"
            )
        shared = stack.dedicated and daemon != "rootless" and not podman
        account = stack.account
        confined: Tree = {
            "gateway": stack.gateway,
            "account.egress": account.egress,
            "account.isolated": account.isolated,
        }
        confined |= {"account.limits": account.limits.model_dump(exclude_none=True)}
        for key in (key for key, asked in confined.items() if asked and shared):
            yield Problem(
                key,
                "is unsafe with root's Docker, through which the account can become root",
                "set `docker.daemon: rootless`",
            )
        has_proxy = (stack.install or context.host_version) and context.hermes.has("own_proxy")
        if has_proxy and lookup(stack.settings, ("proxy", "enabled")) not in (MISSING, False):
            yield Problem(
                "settings.proxy.enabled",
                "Hermes's own proxy would give containers a way to the host and variables that `env` lacks",
                "remove it, and use `account.egress`",
            )
        if 0 < (stack.limits.memory or 0) < 32:
            yield Problem("limits.memory", "is too little for a shell to start", "give at least 32MiB")
        taken = [WORKDIR, "/root", "/home", *tmpfs_of(stack)]
        for index, mount in enumerate(stack.mounts):
            if any(is_within(path, mount.target) for path in taken):
                yield Problem(
                    f"mounts[{index}].target", "would hide a folder of the sandbox", "choose another"
                )
        for path in stack.docker.tmpfs:
            if overlap(path, WORKDIR) or path == "/root":
                yield Problem(f"docker.tmpfs.{path}", "would hide the agent's files", "choose another folder")

    def sandbox(self, context: Context) -> Sandbox:
        stack, limits = context.stack, limits_of(context.stack)
        guard = f"{context.layout.policy}/docker"
        persistent = stack.persistent is not False
        writable = [WORKDIR] if stack.workspace.writable else []
        rootless, podman = daemon_of(stack) == "rootless", stack.docker.runtime == "podman"
        exposures = []
        if not (rootless or podman):
            exposures.append(
                "The containers share a Docker daemon with the host; where that runs as root, so does a "
                "command that breaks out of its container."
            )
        if unlimited := [name for name, amount in limits.items() if not amount]:
            exposures.append(f"The sandbox has no limit on: {', '.join(unlimited)}.")
        return Sandbox(
            workdir=WORKDIR,
            write_roots=[*writable, "/tmp", *(mount.target for mount in stack.mounts if mount.writable)],
            guarantees=CONTAINER_GUARANTEES,
            exposures=exposures,
            sendable=("/",),
            host_names=[volume.split(":")[:2] for volume in volumes_of(context)],
            roles=[*_engine_roles(context), _image_role(context)],
            account_groups=("docker",) if stack.dedicated and not (rootless or podman) else (),
            session=rootless or podman,
            engine=rootless,
            unit_cannot_have=_PODMAN_CANNOT_HAVE if podman else (),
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
            policy_files={
                "docker": {"script": "backends.docker.host.guard"},
                "docker.json": {"data": _guard_policy(context)},
            },
            guard="docker",
            reset=[guard, "remove-sandboxes"],
            broken=[guard, "broken-sandboxes"],
            stop=[guard, "stop-sandboxes"],
            shell=[guard, SHELL],
            discard=[guard, "discard-task"],
            without_hermes=[guard, "run", "--rm", "-i", "-w", WORKDIR, image_of(context)],
        )


BACKEND = DockerBackend()
