"""Prepare, configure and prove sandboxes for Hermes Agent. `HermesStack` is the public API."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hermes_stacks.resources.component import HermesStack

__all__ = ["HermesStack"]


def __getattr__(name: str) -> Any:
    # Importing Pulumi takes longer than most offline commands do.
    if name == "HermesStack":
        from hermes_stacks.resources.component import HermesStack

        return HermesStack
    raise AttributeError(name)
