"""An image's registry: `image.push`, which pulumi-docker builds on this machine, and the login for a pull."""

import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import pulumi

from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.plan.planner import Plan
from hermes_stacks.spec.images import REGISTRY_LOGIN, fully_qualified, registry_of
from hermes_stacks.trees import Tree

_CLOUD_PLATFORM = "linux/amd64"
# By `uname -m`, where an image's platform has another name.
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm/v7", "i686": "386"}


def _sdk() -> Any:
    try:
        return import_module("pulumi_docker")  # an extra: where it is installed, every run wants its plugin
    except ImportError:
        raise UsageError(
            "hermes:image.push: needs pulumi-docker\n    fix: install the extra hermes-stacks[images]"
        ) from None


def _by_digest(reference: str | None) -> str:
    """Returns the reference, or raises if it has no registry digest.

    For an image that reached no registry, the plugin gives a local id in the same field.
    """
    if not (reference and re.fullmatch(r"\S+@sha256:[0-9a-f]{64}", reference)):
        raise pulumi.RunError("The registry gave no digest for the image. Check `image.push`, then run `up`.")
    return reference


def login_for_pulls(plan: Plan) -> Sequence[str]:
    """Returns the names of the registry login's secrets, if one of the roles pulls with a login."""
    return REGISTRY_LOGIN if any("login_pipe" in role.variables for role in plan.roles) else ()


def check_push(plan: Plan) -> None:
    """Raises if `image.push` has half a login or lacks pulumi-docker.

    It runs before any resource is declared.
    """
    if not (plan.stack.image and plan.stack.image.push):
        return
    lacking = [found for name in REGISTRY_LOGIN for found in plan.context.missing_secret("image.push", name)]
    if len(lacking) == 1:  # with neither, the plugin uses this machine's `docker login`
        raise InvalidStack(lacking)
    _sdk()


def _platform_of(machine: Tree) -> str:
    # Only a preview sees a claim from before the architecture was recorded.
    architecture = machine.get("architecture", "x86_64")
    return f"linux/{_ARCHITECTURES.get(architecture, architecture)}"


def pushed_image(
    plan: Plan,
    secrets: Mapping[str, pulumi.Output[str]],
    machine: pulumi.Output[Tree],
    parent: pulumi.Resource,
) -> pulumi.Output[str] | None:
    """Declares the image to build and push, if the stack has one, and returns its reference.

    The reference is by digest, so that hosts and providers run exactly what was built.
    """
    image = plan.stack.image
    if not (image and image.push and image.build):
        return None
    platform = image.platform or (_CLOUD_PLATFORM if plan.stack.is_cloud else machine.apply(_platform_of))
    docker, context = _sdk(), Path(image.build).expanduser()
    username, password = (secrets.get(name) for name in REGISTRY_LOGIN)
    built = docker.Image(
        plan.name,
        image_name=fully_qualified(image.push),  # the plugin assumes no registry
        build=docker.DockerBuildArgs(
            context=str(context), dockerfile=str(context / "Dockerfile"), platform=platform
        ),
        registry=docker.RegistryArgs(server=registry_of(image.push), username=username, password=password),
        opts=pulumi.ResourceOptions(parent=parent),
    )
    digest: pulumi.Output[str] = built.repo_digest.apply(_by_digest)
    return pulumi.Output.unsecret(digest)
