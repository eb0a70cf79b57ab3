"""Converts a stack that was written for an earlier release, in memory. Its file stays as it is."""

from collections.abc import Mapping
from typing import Any

from hermes_stacks.errors import Problem
from hermes_stacks.spec.stack import NEWEST_SCHEMA, Stack
from hermes_stacks.spec.validation import validate
from hermes_stacks.trees import Tree, merge


def _without_removed_keys(values: Mapping[str, Any]) -> Tree:
    """Drops `install.branch`, which release 0.1.0 needed to find a commit."""
    install = values.get("install")
    return (
        {**values, "install": merge(install, {"branch": None})} if isinstance(install, dict) else {**values}
    )


def _from_schema_1(name: str, stack: Stack) -> Stack:
    """Spells out the two defaults of schema 1 that the stack keeps: its home, and Hermes's scanner."""
    update: Tree = {"schema_": NEWEST_SCHEMA}
    if not (stack.dedicated or stack.home):
        update["home"] = f"~/.hermes/profiles/{name}"
    if isinstance(security := stack.settings.get("security", {}), dict):
        update["settings"] = stack.settings | {"security": {"tirith_enabled": True} | security}
    return stack.model_copy(update=update)


def _upgraded(name: str, stack: Stack) -> Stack:
    return _from_schema_1(name, stack) if stack.schema_ == 1 else stack


def read_stack(name: str, values: Mapping[str, Any]) -> tuple[Stack | None, list[Problem]]:
    """Validates a stack file's values as `spec.validation.validate` does, and converts the stack."""
    stack, problems = validate(_without_removed_keys(values))
    return stack and _upgraded(name, stack), problems


def stored_stack(name: str, values: Mapping[str, Any]) -> Stack:
    """Validates and converts a stack's values from a state or a host.

    Raises ValueError if they are invalid.
    """
    return _upgraded(name, Stack.model_validate(_without_removed_keys(values)))
