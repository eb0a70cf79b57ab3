"""The errors that users see: a message, never a traceback."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_LOGINS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(`[^`\s]{0,40}//[^`\s/:@]*:)[^`\n]*@",  # in a quoted value, where it may have spaces
        r"(//[^`\s/:@]*:)\S*@",
        r"(`(?!sftp:)[^`\s/:@]+:(?!//))[^`\n]*@(?!sha256:)",  # without a scheme
        r"(https?://)[^`\s/:]+@",  # a token in the place of a name
    )
]


def printable(text: str) -> str:
    """Replaces unprintable characters with `?`, so that names an agent chose cannot steer a terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def without_passwords(text: str) -> str:
    """Masks the login in each URL. What is refused may be malformed, so the last `@` ends a password."""
    for login in _LOGINS:
        text = login.sub(r"\1***@", text)
    return text


class StackError(Exception):
    """Something failed on the way to a proven stack."""

    exit_code = 1

    def __str__(self) -> str:
        return without_passwords(super().__str__())


class UsageError(StackError):
    """The command or its input is wrong; nothing was changed."""

    exit_code = 2


@dataclass(frozen=True)
class Problem:
    key: str
    message: str
    fix: str
    file: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", re.sub(r":.*@", ":***@", self.key))  # a URL that was written as a key
        for name in ("key", "message", "fix"):
            object.__setattr__(self, name, without_passwords(getattr(self, name)))

    def __str__(self) -> str:
        place = ": ".join(part for part in (self.file, self.key and f"hermes:{self.key}") if part)
        return f"{place}: {self.message}\n    fix: {self.fix}"


class ValidationWarning(Problem):
    """A problem that is reported as a warning, and does not make the stack invalid."""


class InvalidStack(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))
