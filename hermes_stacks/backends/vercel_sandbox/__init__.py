"""A Vercel microVM, which Hermes saves and restores as a snapshot."""

from collections.abc import Iterator
from typing import ClassVar

from hermes_stacks.backends.base import Context, because
from hermes_stacks.backends.cloud import GIB, CloudBackend, cloud_reasons, snapshot_exposures
from hermes_stacks.backends.keys import IMAGE, keys
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.versions import SINCE
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.units import UNLIMITED
from hermes_stacks.trees import Tree

_MEMORY_PER_CPU = 2 * GIB
_SHORTEST_LIFE, _LONGEST_LIFE = 5 * 60, 24 * 3600
_DEFAULT_IMAGE = "vercel/sandbox/universal:latest"  # Hermes's own
_IMAGE_SOURCES = ("vercel/sandbox/", "vcr.vercel.com/")


def _cpus(stack: Stack) -> float:
    """Returns the number of cores: `limits.cpus`, or else one for each 2GiB of `limits.memory`, or one."""
    return stack.limits.cpus or (stack.limits.memory or _MEMORY_PER_CPU) / _MEMORY_PER_CPU


class VercelBackend(CloudBackend):
    name = "vercel_sandbox"
    provider = "Vercel"
    sdk = "vercel"
    credentials = ("VERCEL_TOKEN", "VERCEL_PROJECT_ID", "VERCEL_TEAM_ID")
    steering: ClassVar[dict[str, str]] = {
        "VERCEL_OIDC_TOKEN": "an OIDC token lasts only hours, so set an access token as VERCEL_TOKEN"
    }
    workdir = "/vercel/sandbox"
    enforces = keys(IMAGE, "limits.cpus limits.memory persistent")
    reasons = cloud_reasons(provider) | because(
        "limits.disk", "its sandboxes have no disk setting", "remove it"
    )

    def provider_problems(self, context: Context) -> Iterator[Problem]:
        if not context.hermes.has("vercel_sandbox"):
            yield Problem(
                "backend",
                f"Hermes {context.hermes.version} has no {self.name} backend",
                f"install Hermes {SINCE['vercel_sandbox']} or later, or use modal or daytona",
            )
        if context.stack.timeout > _LONGEST_LIFE:
            yield self.cannot("timeout", "a sandbox lives for a day at most", "give at most 24h")
        yield from self._size_problems(context.stack)
        yield from self._image_problems(context)

    def _size_problems(self, stack: Stack) -> Iterator[Problem]:
        limits, cpus = stack.limits, _cpus(stack)
        for key in ("cpus", "memory"):
            if getattr(limits, key) == UNLIMITED:
                yield self.cannot(f"limits.{key}", "every sandbox has a fixed size", "give an amount")
        reason = "a sandbox has one core or an even number, and 2GiB for each"
        if cpus != 1 and cpus % 2:
            if limits.cpus:
                yield self.cannot("limits.cpus", reason, "give 1, 2, 4, 6 or 8")
            else:
                yield self.cannot("limits.memory", reason, "give 2GiB, 4GiB, 8GiB, 12GiB or 16GiB")
        elif limits.memory and limits.memory != cpus * _MEMORY_PER_CPU:
            yield self.cannot("limits.memory", reason, f"give {cpus * 2:.0f}GiB, or remove it")

    def _image_problems(self, context: Context) -> Iterator[Problem]:
        image = context.stack.image
        if not (reference := image and (image.reference or image.push)):
            return
        if not context.hermes.has("vercel_image"):
            reason = f"Hermes {context.hermes.version} passes no image to Vercel"
            yield self.cannot(
                "image", reason, f"remove it, or install Hermes {SINCE['vercel_image']} or later"
            )
        elif not reference.startswith(_IMAGE_SOURCES):
            yield Problem(
                "image",
                "Vercel runs only its own images and those in its own registry",
                f"name one like {_DEFAULT_IMAGE} or vcr.vercel.com/TEAM/PROJECT/NAME:TAG",
            )

    def terminal(self, context: Context) -> Tree:
        cpus = int(_cpus(context.stack))
        size = {"container_cpu": cpus, "container_memory": cpus * _MEMORY_PER_CPU, "container_disk": 0}
        # A runtime would override the image.
        image = {"vercel_image": context.image_reference or _DEFAULT_IMAGE, "vercel_runtime": ""}
        return size | (image if context.hermes.has("vercel_image") else {})

    def variables(self, stack: Stack) -> dict[str, str]:
        # The SDK prefers it to VERCEL_TOKEN, and the empty line overrides a shell's export.
        return {"VERCEL_OIDC_TOKEN": ""}

    def exposures(self, context: Context) -> Iterator[str]:
        minutes = max(context.stack.timeout, _SHORTEST_LIFE) / 60
        yield (
            f"Vercel ends a sandbox after {minutes:.0f} minutes (`timeout`, or five at least), "
            "and what Hermes has not saved in a snapshot is lost."
        )
        yield from snapshot_exposures(context.stack)


BACKEND = VercelBackend()
