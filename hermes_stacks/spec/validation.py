"""Turns pydantic's errors into problems with a key and a fix."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hermes_stacks.errors import Problem
from hermes_stacks.spec.base import Invalid, Section, suggest
from hermes_stacks.spec.stack import Stack

_SHAPES = {
    "bool": ("must be a boolean", "write true or false"),
    "int": ("must be a whole number", "write digits only"),
    "list": ("must be a list", "write it like [first, second]"),
    "dict": ("must be a map", "write it like {key: value}"),
}


def section_in(annotation: Any) -> type[Section] | None:
    """Returns the section class behind an annotation such as `list[Mount]` or `Install | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _keys_at(location: tuple[int | str, ...], *, required: bool = False) -> list[str]:
    section: type[Section] = Stack
    for part in location:
        if field := section.model_fields.get(str(part)):
            section = section_in(field.annotation) or section
    fields = section.model_fields.items()
    return [field.alias or name for name, field in fields if field.is_required() or not required]


def _form_at(location: tuple[int | str, ...]) -> str:
    if required := _keys_at(location, required=True):
        return f"write it like {{{', '.join(f'{key}: ...' for key in required)}}}"
    return f"write {{}}, or a map with some of these keys: {', '.join(_keys_at(location))}"


def _problem(error: ErrorDetails) -> Problem:
    location = tuple(part for part in error["loc"] if part != "[key]")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        return Problem(key + cause.below, str(cause), cause.fix)
    if error["type"] == "extra_forbidden":
        return Problem(key, "is not a known key", suggest(str(location[-1]), _keys_at(location[:-1])))
    if error["type"] == "missing":
        return Problem(key, "is required", "add it; docs/reference.md lists its values")
    if error["type"] == "model_type":
        return Problem(key, "must be a map", _form_at(location))
    message, fix = _SHAPES.get(error["type"].split("_")[0], (error["msg"].lower(), "correct the value"))
    return Problem(key, message, fix)


def validate(values: Mapping[str, Any]) -> tuple[Stack | None, list[Problem]]:
    """Validates a stack's values, and returns the stack and its problems.

    With problems, the stack is made of the valid keys alone, so that later rules can report too. It is None
    without a valid `backend`.
    """
    try:
        return Stack.model_validate(values), []
    except ValidationError as failure:
        errors = failure.errors()
    broken = {error["loc"][0] for error in errors}
    sound = {key: value for key, value in values.items() if key not in broken}
    return Stack.model_validate(sound) if "backend" in sound else None, list(map(_problem, errors))
