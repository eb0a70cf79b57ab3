"""A Modal sandbox in your own workspace, never in the one that Nous manages."""

from collections.abc import Iterator
from typing import ClassVar

from hermes_stacks.backends.base import Context, because
from hermes_stacks.backends.cloud import GIB, CloudBackend, cloud_reasons, snapshot_exposures
from hermes_stacks.backends.keys import IMAGE, keys
from hermes_stacks.errors import Problem
from hermes_stacks.spec.images import DEFAULT_IMAGE
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree

_LIFETIME = 3600  # seconds; Hermes has no setting for it


class ModalBackend(CloudBackend):
    name = "modal"
    provider = "Modal"
    sdk = "modal"
    credentials = ("MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET")
    steering: ClassVar[dict[str, str]] = {
        "MODAL_ENVIRONMENT": "set `modal.environment`",
        "MODAL_SERVER_URL": "Modal has one address",
        "MODAL_CONFIG_PATH": "the token comes from the stack's secrets alone",
    }
    enforces = keys(IMAGE, "limits.cpus limits.memory persistent")
    reasons = cloud_reasons(provider) | because(
        "limits.disk", "its sandboxes have no disk setting", "remove it"
    )

    def provider_problems(self, context: Context) -> Iterator[Problem]:
        if context.stack.timeout > _LIFETIME:
            yield self.cannot("timeout", "Hermes lets a Modal sandbox live for one hour", "give at most 1h")

    def terminal(self, context: Context) -> Tree:
        limits = context.stack.limits
        return {
            "modal_mode": "direct",
            "modal_image": context.image_reference or DEFAULT_IMAGE,
            "container_cpu": 1.0 if limits.cpus is None else limits.cpus,
            "container_memory": 2 * GIB if limits.memory is None else limits.memory,
            "container_disk": 0,
        }

    def variables(self, stack: Stack) -> dict[str, str]:
        return {
            "TERMINAL_MODAL_MODE": "direct",  # Hermes 0.19 ignores the key in config.yaml
            # Even when empty, since it then overrides a shell's export.
            "MODAL_ENVIRONMENT": stack.modal.environment or "",
            # The SDK would take from ~/.modal.toml whatever the environment leaves open.
            "MODAL_CONFIG_PATH": "/dev/null",
        }

    def exposures(self, context: Context) -> Iterator[str]:
        yield "Modal reserves `limits` and does not cap at them: a sandbox may use, and be billed for, more."
        yield "Modal ends a sandbox after one hour, and what Hermes has not saved in a snapshot is lost."
        yield from snapshot_exposures(context.stack)


BACKEND = ModalBackend()
