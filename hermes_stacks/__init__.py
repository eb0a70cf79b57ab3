"""Prepare, configure and prove sandboxes for Hermes Agent. `HermesStack` and `connect` are the public API."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hermes_stacks.resources.component import HermesStack
    from hermes_stacks.scripting import connect

__all__ = ["HermesStack", "connect"]


def __getattr__(name: str) -> Any:
    # Importing Pulumi takes longer than most offline commands do.
    if name == "HermesStack":
        from hermes_stacks.resources.component import HermesStack

        return HermesStack
    if name == "connect":
        from hermes_stacks.scripting import connect

        return connect
    raise AttributeError(name)
