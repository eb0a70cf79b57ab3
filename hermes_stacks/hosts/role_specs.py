"""Validates what a host says of roles against the roles that we ship and the variables that they declare."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import yaml

from hermes_stacks.assets import ROLES
from hermes_stacks.backends.base import Role
from hermes_stacks.trees import Tree

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SCALAR = (str, int, float)  # Ansible makes text of a number
_TYPES: dict[str, Any] = {"bool": bool, "int": int, "list": list, "dict": dict, "raw": object}


class Undeclared(ValueError):
    """The error for a role or a variable that is not one of ours."""


@cache
def _shipped() -> frozenset[str]:
    return frozenset(spec.parents[1].name for spec in ROLES.glob("*/meta/argument_specs.yml"))


@cache
def declared(role: str) -> dict[str, Tree]:
    """Returns the specification of each of a role's variables, by its name without the role's prefix."""
    if role not in _shipped():
        raise Undeclared(f"there is no role {role!r:.60}")
    specs = yaml.load((ROLES / role / "meta/argument_specs.yml").read_text(), _LOADER)["argument_specs"]
    options = specs["main"].get("options") or {}
    return {name.removeprefix(f"{role}_"): option for name, option in options.items()}


def local_files(role: str) -> set[str]:
    """Returns a role's variables that name a file on this machine. It declares them with `type: path`."""
    return {name for name, option in declared(role).items() if option.get("type") == "path"}


def _fits(value: Any, kind: str | None, choices: list[Any] | None) -> bool:
    return isinstance(value, _TYPES.get(kind or "str", _SCALAR)) and (not choices or value in choices)


def require_variables(role: str, variables: Mapping[str, Any]) -> None:
    options = declared(role)
    for name, value in variables.items():
        if (option := options.get(name)) is None:
            raise Undeclared(f"{role} has no variable {name!r:.60}")
        if option.get("type") == "list" and isinstance(value, list):
            fits = all(_fits(each, option.get("elements", "raw"), option.get("choices")) for each in value)
        else:
            fits = value is None or _fits(value, option.get("type"), option.get("choices"))
        if not fits:
            raise Undeclared(f"{role} cannot have that `{name}`")


def require_role(role: Role) -> None:
    require_variables(role.name, role.variables)
    require_variables(role.name, dict.fromkeys(role.from_peer))
    required = {name for name, option in declared(role.name).items() if option.get("required")}
    for name in sorted({*required, *role.uploads, *role.identified_by} - set(role.from_peer)):
        if role.variables.get(name) is None:
            raise Undeclared(f"{role.name} lacks {name!r:.60}")
    if not set(role.uploads) <= local_files(role.name):
        raise Undeclared(f"{role.name} uploads no such file")
    if not all(isinstance(role.variables.get(name), _SCALAR) for name in role.identified_by):
        raise Undeclared(f"{role.name} cannot be identified by that")


def require_held(role: str, variables: Mapping[str, Any]) -> None:
    require_variables(role, variables)
    if files := sorted(variables.keys() & local_files(role)):
        raise Undeclared(f"{role} cannot hold `{files[0]}`, which is a file of this machine")
