"""`settings`: keys of Hermes's own config.yaml, which are passed on as they are."""

from typing import Annotated, Any

from pydantic import AfterValidator

from hermes_stacks.spec.base import Invalid
from hermes_stacks.spec.text import AmbiguousWord, refuse_expansion
from hermes_stacks.spec.variables import PrefixedRef, is_written_reference


def _setting(value: Any, below: str = "") -> Any:
    if isinstance(value, list):
        return [_setting(item, f"{below}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, dict):
        if is_written_reference(value):
            return PrefixedRef.model_validate(value)
        if "secure" in value:
            fix = "put it under `secrets` and write {secret: NAME} here"
            raise Invalid("holds an encrypted value", fix, below)
        return {key: _setting(item, f"{below}.{key}") for key, item in value.items()}
    if isinstance(value, AmbiguousWord):
        fix = f'write true, false or "{value}" in quotes'
        raise Invalid(f"`{value}` could be read as text or as a boolean", fix, below)
    return refuse_expansion(value, below) if isinstance(value, str) else value


Settings = dict[str, Annotated[Any, AfterValidator(lambda value: _setting(value))]]
