"""A Daytona sandbox, which Hermes stops and resumes by name."""

from collections.abc import Iterator
from typing import ClassVar

from hermes_stacks.backends.base import Context
from hermes_stacks.backends.cloud import GIB, CloudBackend, cloud_reasons
from hermes_stacks.backends.keys import IMAGE, keys
from hermes_stacks.errors import Problem
from hermes_stacks.spec.images import DEFAULT_IMAGE
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.units import UNLIMITED
from hermes_stacks.trees import Tree

_LARGEST_DISK = 10 * GIB


class DaytonaBackend(CloudBackend):
    name = "daytona"
    provider = "Daytona"
    sdk = "daytona"
    credentials = ("DAYTONA_API_KEY",)
    steering: ClassVar[dict[str, str]] = {
        "DAYTONA_TARGET": "set `daytona.region`",
        "DAYTONA_API_URL": "set `daytona.api_url`",
        "DAYTONA_SERVER_URL": "set `daytona.api_url`",
    }
    working_directory_files = (".env", ".env.local")
    enforces = keys(IMAGE, "limits.cpus limits.memory limits.disk persistent")
    reasons = cloud_reasons(provider)

    def provider_problems(self, context: Context) -> Iterator[Problem]:
        limits = context.stack.limits
        for key, amount, step, unit in [
            ("limits.cpus", limits.cpus, 1, "cores"),
            ("limits.memory", limits.memory, GIB, "GiB"),
            ("limits.disk", limits.disk, GIB, "GiB"),
        ]:
            if amount == UNLIMITED:
                yield self.cannot(key, "every sandbox has a fixed size", f"give a whole number of {unit}")
            elif amount and amount % step:
                yield self.cannot(key, "Hermes would round it", f"give a whole number of {unit}")
        if (limits.disk or 0) > _LARGEST_DISK:
            yield self.cannot("limits.disk", "Hermes would cut it to 10GiB", "give at most 10GiB")

    def terminal(self, context: Context) -> Tree:
        limits = context.stack.limits
        return {
            "daytona_image": context.image_reference or DEFAULT_IMAGE,
            "container_cpu": int(limits.cpus or 1),
            "container_memory": limits.memory or 2 * GIB,
            "container_disk": limits.disk or _LARGEST_DISK,
        }

    def variables(self, stack: Stack) -> dict[str, str]:
        given = {"DAYTONA_TARGET": stack.daytona.region, "DAYTONA_API_URL": stack.daytona.api_url}
        return {name: value for name, value in given.items() if value}

    def exposures(self, context: Context) -> Iterator[str]:
        yield "The key opens every sandbox of its Daytona organization."
        yield "Hermes turns Daytona's auto-stop off: if it is killed, its sandbox runs on and is billed."
        if not context.stack.dedicated:
            yield "Started without the launcher, Hermes prefers a Daytona key in the working folder's .env."


BACKEND = DaytonaBackend()
