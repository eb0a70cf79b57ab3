"""`image.push`: built on this machine and pushed by pulumi-docker."""

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import pulumi

from hermes_stacks.backends.images import REGISTRY_LOGIN, fully_qualified, registry_of
from hermes_stacks.backends.plan import Plan
from hermes_stacks.backends.rules import missing_secret
from hermes_stacks.errors import InvalidStack, UsageError


def _sdk() -> Any:
    try:
        return import_module("pulumi_docker")  # an extra: where it is installed, every run wants its plugin
    except ImportError:
        raise UsageError(
            "hermes:image.push: needs pulumi-docker\n    fix: install the extra hermes-stacks[images]"
        ) from None


def _by_digest(reference: str | None) -> str:
    """For an image that reached no registry, the plugin gives a local id in the same field."""
    if not (reference and re.fullmatch(r"\S+@sha256:[0-9a-f]{64}", reference)):
        raise pulumi.RunError("The registry gave no digest for the image. Check `image.push`, then run `up`.")
    return reference


def pushed_image(
    plan: Plan, secrets: Mapping[str, pulumi.Output[str]], parent: pulumi.Resource
) -> pulumi.Output[str] | None:
    """The reference by digest, so that hosts and providers run exactly what was built."""
    image = plan.stack.image
    if not (image and image.push and image.build):
        return None
    lacking = [found for name in REGISTRY_LOGIN for found in missing_secret(plan.context, "image.push", name)]
    if len(lacking) == 1:  # with neither, the plugin uses this machine's `docker login`
        raise InvalidStack(lacking)
    docker, context = _sdk(), Path(image.build).expanduser()
    username, password = (secrets.get(name) for name in REGISTRY_LOGIN)
    built = docker.Image(
        plan.name,
        image_name=fully_qualified(image.push),  # the plugin assumes no registry
        build=docker.DockerBuildArgs(
            context=str(context), dockerfile=str(context / "Dockerfile"), platform=image.platform
        ),
        registry=docker.RegistryArgs(server=registry_of(image.push), username=username, password=password),
        opts=pulumi.ResourceOptions(parent=parent),
    )
    digest: pulumi.Output[str] = built.repo_digest.apply(_by_digest)
    return pulumi.Output.unsecret(digest)
