"""What a host answers, as data of a known form. Whoever has root there can make it say anything."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Annotated, Any, cast

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.protocol import Finding
from hermes_stacks.host_agent.system.machine import Facts
from hermes_stacks.hosts.role_specs import Undeclared
from hermes_stacks.project.state import PULUMI_SIGNATURE
from hermes_stacks.spec.stack import NAME_PATTERN
from hermes_stacks.trees import Tree

Line = Annotated[str, StringConstraints(pattern=r"^\P{Cc}*$")]
AbsolutePath = Annotated[str, StringConstraints(pattern=r"^/\P{Cc}*$")]
Release = Annotated[str, StringConstraints(pattern=r"^([0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9})?$")]
_Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]*$")]


class Damaged(StackError):
    """The error for a host's record or answer that does not have the form that we gave it."""


@contextmanager
def refusing(what: str, fix: str) -> Iterator[None]:
    """Turns a failure to read `what` into an error that quotes none of its values."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = error.errors()[0].get("ctx", {}).get("error") if isinstance(error, ValidationError) else error
        reason = f": {cause}" if isinstance(cause, Undeclared) else ""
        raise Damaged(f"{what} is refused as a damaged record{reason}. {fix}") from None


def answer_of(host: object) -> AbstractContextManager[None]:
    return refusing(f"The answer of {host}", "Find out what has changed that host, or its Python.")


def _plain(found: Tree) -> Tree:
    if PULUMI_SIGNATURE in found:
        raise ValueError(PULUMI_SIGNATURE)
    return found


def parsed(text: str) -> Any:
    return json.loads(text, object_hook=_plain)


class _Facts(BaseModel, defer_build=True):
    id: _Word
    home: AbsolutePath
    python: AbsolutePath
    architecture: _Word
    host_keys: list[Line]


def facts_in(answer: object) -> Facts:
    return cast(Facts, _Facts.model_validate(answer).model_dump())


class _Claim(BaseModel, defer_build=True):
    """The fields of a claim that this machine reads.

    Its names go into commands that the operator may paste.
    """

    owner: str = Field(pattern=rf"^[A-Za-z0-9_.-]+/{NAME_PATTERN}$")
    active: bool
    account: _Word | None
    paths: dict[_Word, AbsolutePath]


def claim_in(answer: Tree, *, has_home: bool = True) -> Tree:
    if answer != {} and ("home" in _Claim.model_validate(answer).paths) != has_home:
        raise ValueError("home")
    return answer


def findings_in(answer: object) -> list[Finding]:
    """Validates and returns a host's list of findings. Raises ValueError for anything else."""
    return _findings().validate_python(answer)


@cache
def _findings() -> TypeAdapter[list[Finding]]:
    return TypeAdapter(list[Finding])
