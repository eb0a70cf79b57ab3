"""`image.push`: built on this machine and pushed by pulumi-docker."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import pulumi

from hermes_stacks.backends.images import registry_of
from hermes_stacks.backends.plan import REGISTRY_LOGIN, Plan
from hermes_stacks.errors import UsageError


def pushed_image(
    plan: Plan, secrets: Mapping[str, pulumi.Output[str]], parent: pulumi.Resource
) -> pulumi.Output[str] | None:
    """The reference by digest, so that hosts and providers run exactly what was built."""
    image = plan.stack.image
    if not (image and image.push and image.build):
        return None
    try:
        docker = import_module(
            "pulumi_docker"
        )  # an extra: where it is installed, every run looks for its plugin
    except ImportError:
        raise UsageError(
            "`image.push` needs pulumi-docker. Install hermes-stacks with its `images` extra."
        ) from None
    username, password = (secrets.get(name) for name in REGISTRY_LOGIN)
    context = Path(image.build).expanduser()
    built = docker.Image(
        plan.name,
        image_name=image.push,
        build=docker.DockerBuildArgs(
            context=str(context), dockerfile=str(context / "Dockerfile"), platform=image.platform
        ),
        registry=docker.RegistryArgs(server=registry_of(image.push), username=username, password=password),
        opts=pulumi.ResourceOptions(parent=parent),
    )
    return pulumi.Output.unsecret(built.repo_digest)
