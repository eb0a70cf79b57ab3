"""A stack in the making. It takes only what leaves it valid, and notes all that it does not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hermes_stacks.adopt.home import REFERENCE, Home
from hermes_stacks.adopt.secrecy import NO_SIGNATURE, holds_a_secret, is_secret_name
from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.project.loading import context_of
from hermes_stacks.spec.variables import secrets_in, steers_hermes
from hermes_stacks.trees import KeyPath, Tree, map_scalars, merge

Kind = Literal["left out", "changed", "attention"]


@dataclass(frozen=True)
class Note:
    kind: Kind
    key: str
    """As the original names it."""
    text: str


class Unset(Exception):
    """Raised when a value refers to a variable that is not set."""


def as_clause(problem: Problem) -> str:
    """Returns the message with a subject. One that begins with a verb speaks of its key."""
    verbs = "is|has|must|needs|would|names|contains|holds|cannot|can|does|may|takes|turn|exceeds|blocks"
    return (
        f"`{problem.key}` {problem.message}" if re.match(f"({verbs}) ", problem.message) else problem.message
    )


def nested(path: KeyPath, value: Any) -> Tree:
    return {path[0]: nested(path[1:], value) if path[1:] else value}


class Draft:
    def __init__(self, name: str, home: Home, variables: Mapping[str, str]) -> None:
        self.name, self.home, self.variables = name, home, dict(variables)
        self.values: Tree = {}
        self.secrets: dict[str, str] = {}
        self.notes: list[Note] = []
        self.used: set[KeyPath] = set()
        """The settings that need no place under `settings`."""
        self.used_variables: set[str] = set()
        self._inline: dict[str, str] = {}

    def note(self, kind: Kind, key: str, text: str) -> None:
        for value in sorted((each for each in self._inline.values() if len(each) > 5), key=len, reverse=True):
            text = text.replace(value, "[secret]")
        self.notes.append(Note(kind, self.home.shown(key), self.home.shown(text)))

    def context(self, values: Tree | None = None, secrets: Mapping[str, str] | None = None) -> Context:
        stored = {name: {"secure": ""} for name in (self.secrets if secrets is None else secrets)}
        return context_of(self.name, (values or self.values) | {"secrets": stored}, Path(), {})

    def why_not(self, part: Tree, *secrets: str) -> str:
        """Adds `part` to the draft and returns "", or returns the reason why a stack cannot have it.

        It also adds `secrets`, and the secrets that `part` refers to.
        """
        known = self.variables | self._inline
        more = {name: known[name] for name in (*secrets, *secrets_in(part)) if known.get(name)}
        values = merge(self.values, part)
        if NO_SIGNATURE in more.values():
            return "a webhook needs a real secret"
        try:
            if problems := list(secret_problems(more)):
                raise InvalidStack(problems)
            self.context(values, self.secrets | more)
        except InvalidStack as error:
            return as_clause(error.problems[0])
        self.values, self.secrets = values, self.secrets | more
        return ""

    def offer(self, key: str, part: Tree, *secrets: str) -> bool:
        if reason := self.why_not(part, *secrets):
            self.note("left out", key, f"In a stack, {reason}.")
        return not reason

    def expanded(self, value: Any) -> Any:
        def filled(reference: re.Match[str]) -> str:
            if reference[1] not in self.variables:
                raise Unset(f"It refers to the variable {reference[1]}, which .env does not have.")
            return self.variables[reference[1]]

        return map_scalars(value, lambda item: REFERENCE.sub(filled, item) if isinstance(item, str) else item)

    def _stored(self, path: KeyPath, text: str) -> Tree:
        name = stem = "_".join(["CONFIG", *re.findall(r"[A-Z0-9]+", " ".join(path).upper())]) + "_VALUE"
        count = 1
        while name in self.variables or self._inline.get(name, text) != text:
            name = f"{stem}_{(count := count + 1)}"
        self._inline[name] = text
        return {"secret": name}

    def _text(self, path: KeyPath, text: str) -> Any:
        whole, names = self.expanded(text), REFERENCE.findall(text)
        prefix = REFERENCE.split(text)[0]
        is_simple = len(names) == 1 and text.endswith("}") and not holds_a_secret((), prefix.strip())
        if is_simple and whole != prefix and not steers_hermes(names[0]):
            return {"secret": names[0], **({"prefix": prefix} if prefix else {})}
        has_known_secret = any(secret in whole for secret in self.home.secret_values)
        is_secret = has_known_secret or holds_a_secret(path, whole) or not all(map(steers_hermes, names))
        return self._stored(path, whole) if whole and is_secret else whole

    def without_secrets(self, path: KeyPath, value: Any) -> Any:
        """Returns the value with {secret: NAME} for each reference, and for each secret written out."""
        if isinstance(value, dict):
            return {key: self.without_secrets((*path, key), item) for key, item in value.items()}
        if isinstance(value, list):  # `--token VALUE` among a program's arguments
            flags = ([each] if str(each).startswith("-") else [] for each in ["", *value])
            return [
                self.without_secrets((*path, *flag), item) for flag, item in zip(flags, value, strict=False)
            ]
        if type(value) is int and value > 999 and is_secret_name(path[-1]):
            value = str(value)
        return self._text(path, value) if isinstance(value, str) else value
