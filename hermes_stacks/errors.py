"""The errors that users see: a message, never a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass


def printable(text: str) -> str:
    """For names that an agent chose, which must not steer a terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


class StackError(Exception):
    """Something failed on the way to a proven stack."""

    exit_code = 1


class UsageError(StackError):
    """The command or its input is wrong; nothing was changed."""

    exit_code = 2


@dataclass(frozen=True)
class Problem:
    key: str
    message: str
    fix: str
    file: str = ""

    def __str__(self) -> str:
        place = ": ".join(part for part in (self.file, self.key and f"hermes:{self.key}") if part)
        return f"{place}: {self.message}\n    fix: {self.fix}"


class Doubt(Problem):
    """One that only gets a warning."""


class InvalidStack(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))
