"""An Apptainer instance. Hermes reaches Apptainer through our guard, which holds it to the stack."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from hermes_stacks.backends.base import CONTAINER_GUARANTEES, Backend, Context, Role, Sandbox, because
from hermes_stacks.backends.keys import EGRESS, IMAGE, MOUNTS, keys
from hermes_stacks.backends.network import filter_for_commands
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.sandbox.shell import SHELL
from hermes_stacks.spec.images import DEFAULT_IMAGE
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.text import is_within, overlap
from hermes_stacks.trees import Tree

WORKDIR = "/workspace"
# Apptainer gives these a meaning of its own.
_RESERVED_VARIABLES = ("HOME", "APPEND_PATH", "PREPEND_PATH")
# Runs the host's `true` in an otherwise empty container, so that it needs no image.
_PROBE = """
PATH=$(dirname "$(command -v "$0")"):$PATH
root=$(mktemp -d) && trap 'rm -rf "$root"' EXIT && cd "$root" && mkdir -p dev etc proc sys tmp var/tmp || exit
for folder in /usr /bin /lib /lib64; do
  if [ -e $folder ]; then mkdir .$folder; set -- "$@" --bind $folder; fi
done
"$0" --silent exec "$@" --containall --no-home --pwd / "$root" /bin/true
"""


@dataclass(frozen=True)
class Places:
    program: str
    scratch: str
    cache: str
    source: str
    """One line that tells the image's source from any other."""

    @property
    def image(self) -> str:
        """The SIF's path. Each source has its own file, so a new image is built beside the one in use."""
        return f"{self.cache}/sandbox-{hashlib.sha256(self.source.encode()).hexdigest()[:12]}.sif"


def places_of(context: Context) -> Places:
    layout, block = context.layout, context.stack.singularity
    origin, _, identity = _image_source(context)

    def own_folder(parent: str | None, kind: str) -> str | None:
        # Not `hermes-*`: any Hermes that has this parent as its scratch folder deletes those.
        return parent and f"{layout.expand(parent)}/{kind}-of-{context.name}.hermes-stacks"

    return Places(
        program=layout.expand(block.path or "apptainer"),
        # By default in the folder that account.limits.disk covers.
        scratch=own_folder(block.scratch, "scratch") or f"{layout.home}/sandboxes/singularity",
        cache=own_folder(block.cache, "image") or f"{layout.data}/image",
        source=f"{origin} {identity}",
    )


def limits_of(stack: Stack) -> Tree:
    """Returns the CPU, memory and process limits that the stack sets.

    There are none by default, since few clusters delegate cgroups.
    """
    return {name: amount for name, amount in stack.limits if amount and name != "disk"}


def _mode(stack: Stack) -> list[str]:
    """Returns the `--userns` flag for a dedicated account, and no flag for your own.

    A setuid installation cannot work in the gateway's unit. On your own account, the host's setup decides.
    """
    return ["--userns"] if stack.dedicated else []


def _guard_policy(context: Context) -> Tree:
    stack, places, limits = context.stack, places_of(context), limits_of(context.stack)
    network_filter = filter_for_commands(context)
    flags = [*_mode(stack), "--containall", "--no-privs", "--writable-tmpfs", "--no-mount=hostfs,cwd"]
    flags += ["--net", "--network=none"] if stack.network == "none" or network_filter else []
    flags += [f"--cpus={limits['cpus']}"] if "cpus" in limits else []
    flags += [f"--{kind}={limits['memory']}M" for kind in ("memory", "memory-swap") if "memory" in limits]
    flags += [f"--pids-limit={limits['processes']}"] if "processes" in limits else []
    binds = (*context.binds(WORKDIR), *context.login_binds)
    flags += [f"--bind={source}:{target}:{'rw' if rw else 'ro'}" for source, target, rw in binds]
    return {
        "program": places.program,
        "image": places.image,
        "scratch": places.scratch,
        "state": f"{context.layout.tmp}/apptainer",
        "workdir": WORKDIR,
        "flags": flags,
        **network_filter,
        **context.guard_policy,
    }


def _image_source(context: Context) -> tuple[str, str, str]:
    """Returns the kind of the image's source, its location, and a value that tells it from any other."""
    image, definition = context.stack.image, context.stack.singularity.definition
    if definition:
        return "definition", definition, context.digests.get("singularity.definition", "")
    if image and image.archive:
        return "archive", image.archive, context.digests.get("image.archive", "")
    reference = context.image_reference or DEFAULT_IMAGE
    name, pinned, digest = reference.partition("@")
    if pinned and ":" in name.rpartition("/")[2]:  # Apptainer refuses a tag beside a digest
        reference = f"{name.rpartition(':')[0]}@{digest}"
    return "reference", reference, reference


def _roles(context: Context) -> list[Role]:
    stack, places, package = context.stack, places_of(context), context.stack.singularity.package
    shared = {"account": context.layout.account, "program": places.program}
    probe = ("sh", "-c", _PROBE, places.program, *_mode(stack))
    runtime = {"probe": list(probe), "userns": stack.user_namespaces, "limits": sorted(limits_of(stack))}
    if package:
        runtime |= {f"package_{key}": value for key, value in package if value}
    kind, source, _ = _image_source(context)
    image = {"path": f"{places.cache}/sandbox.sif", "file": places.image, "scratch": places.scratch}
    image |= {kind: source, "source": places.source}
    image |= context.login_variables if kind == "reference" else {}
    return [
        Role(
            "hermes_apptainer",
            shared | runtime,
            uploads=("package_file",) if package and package.file else (),
            needs_root_unless=probe,
        ),
        Role(
            "hermes_sif",
            shared | image,
            uploads=() if kind == "reference" else (kind,),
            identified_by=("path", "scratch"),
        ),
    ]


def _folder_problems(context: Context) -> Iterator[Problem]:
    stack, places = context.stack, places_of(context)
    shown = [source for source, _, _ in context.binds(WORKDIR)]
    for key, folder in (("scratch", places.scratch), ("cache", places.cache)):
        if not getattr(stack.singularity, key):
            continue
        if stack.dedicated:
            yield Problem(
                f"singularity.{key}",
                "a dedicated account keeps this in its own folder, closed to other accounts",
                "remove it",
            )
        elif any(overlap(folder, source) for source in shown):
            yield Problem(f"singularity.{key}", "is a folder that commands can see", "choose another")
    if any(writable and is_within(places.program, source) for source, _, writable in context.binds(WORKDIR)):
        yield Problem("singularity.path", "is in a folder that commands can write to", "move Apptainer out")
    for index, mount in enumerate(stack.mounts):
        if overlap(mount.target, "/root") or any(
            is_within(path, mount.target) for path in (WORKDIR, "/tmp", "/var/tmp")
        ):
            yield Problem(f"mounts[{index}].target", "would hide a folder of the sandbox", "choose another")


class SingularityBackend(Backend):
    name = "singularity"
    enforces = keys(
        EGRESS,
        IMAGE,
        MOUNTS,
        "workspace.path workspace.writable network env persistent",
        "limits.cpus limits.memory limits.processes",
    )
    reasons = because("limits.disk", "Apptainer has no quota", "use account.limits.disk")

    def problems(self, context: Context) -> Iterator[Problem]:
        stack, block = context.stack, context.stack.singularity
        yield from _folder_problems(context)
        if stack.persistent:
            fix = "remove it, and keep what must last in the workspace or a writable mount"
            yield self.cannot("persistent", "Hermes deletes its overlays when it exits", fix)
        for name in limits_of(stack) if stack.account.isolated else ():
            yield Problem(
                f"limits.{name}",
                "Apptainer cannot set limits where `account.isolated` hides processes",
                f"use account.limits.{name}",
            )
        if block.definition and stack.image:
            yield Problem("singularity.definition", "and `image` both name the image", "remove one")
        if stack.image and stack.image.build and not stack.image.push:
            yield Problem(
                "image.build",
                "Apptainer cannot build a Dockerfile",
                "add `push`, or use `image: {archive: FILE}` or `singularity.definition`",
            )
        if block.package and (block.path or not stack.host.sudo):
            reason = "has no effect when `path` is set" if block.path else "needs root"
            yield Problem("singularity.package", reason, "remove it")
        if block.path and block.path.startswith("~") and stack.dedicated:
            yield Problem(
                "singularity.path", "`~` is ambiguous with a dedicated account", "write an absolute path"
            )
        for name in stack.env:
            if name in _RESERVED_VARIABLES or name.startswith(("APPTAINER", "SINGULARITY")):
                yield Problem(f"env.{name}", "is a name that Apptainer reserves", "choose another")

    def sandbox(self, context: Context) -> Sandbox:
        places, limits = places_of(context), limits_of(context.stack)
        guard = f"{context.layout.policy}/apptainer"
        exposures = ["Commands run under the account's own user id, without a seccomp filter."]
        if unlimited := [name for name in ("cpus", "memory", "processes") if name not in limits]:
            exposures.append(f"The sandbox has no limit on: {', '.join(unlimited)}.")
        # The guard drops these. A Hermes that goes past it gets an error with this path, and no sandbox.
        impossible_bind = f"/start-hermes-with{context.layout.policy}/enter"
        return Sandbox(
            workdir=WORKDIR,
            write_roots=[*(target for _, target, writable in context.binds(WORKDIR) if writable), "/tmp"],
            guarantees=CONTAINER_GUARANTEES,
            exposures=exposures,
            sendable=("/",),
            host_names=[[source, target] for source, target, _ in context.binds(WORKDIR)],
            roles=_roles(context),
            config={
                "terminal": {
                    "cwd": WORKDIR,
                    "singularity_image": places.image,
                    "env_passthrough": [],
                    "container_persistent": False,
                    "container_cpu": limits.get("cpus", 0),
                    "container_memory": limits.get("memory", 0),
                }
            },
            env={
                "TERMINAL_SCRATCH_DIR": places.scratch,
                "APPTAINER_BIND": impossible_bind,
                "SINGULARITY_BIND": impossible_bind,
            },
            policy_files={
                "apptainer": {"script": "backends.singularity.host.guard"},
                "apptainer.json": {"data": _guard_policy(context)},
            },
            on_path=True,
            skips_approvals=True,
            plugin=self.name if context.hermes.has("singularity_plugin") else None,
            session=bool(limits),
            guard="apptainer",
            reset=[guard, "remove-sandboxes"],
            broken=[guard, "broken-sandboxes"],
            stop=[guard, "remove-sandboxes"],
            shell=[guard, SHELL],
            without_hermes=[guard, "run-once"],
        )


BACKEND = SingularityBackend()
