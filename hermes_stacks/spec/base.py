"""What every part of the stack model shares."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )


class Invalid(ValueError):
    """Raised by validators, so that every error carries its fix."""

    def __init__(self, message: str, fix: str, below: str = "") -> None:
        """Stores the message and its fix. `below` extends the key, for a fault inside a free-form value."""
        super().__init__(message)
        self.fix, self.below = fix, below


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    names = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), names, n=1)
    if close:
        return f"did you mean `{names[close[0]]}`?"
    return otherwise or f"use one of: {', '.join(names.values())}"


def one_of(*choices: str, aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    """Accepts a choice in any case, or under another name that people use for it."""

    def choose(value: Any) -> str:
        word = str(value).strip().lower()
        word = (aliases or {}).get(word, word)
        if word not in choices:
            raise Invalid(f"`{value}` is not a known value", suggest(word, choices))
        return word

    return BeforeValidator(choose)
