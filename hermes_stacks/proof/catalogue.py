"""Declares checks, and says which of them a stack gets."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Literal, NoReturn, TypeVar

import pytest

from hermes_stacks.backends.base import Guarantee
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.later_checks import AFTER_THE_SWITCH
from hermes_stacks.proof.request import Request

_PACKAGE = Path(__file__).parents[1]
Condition = Callable[[Plan], object]
F = TypeVar("F", bound=Callable[..., None])
RecordProperty = Callable[[str, object], None]
"""The fixture `record_property`, through which a check adds a `warning` or a `remark`."""
Stage = Literal["up", "verify"]
RUN_UP = "run `up` to repair it"


@dataclass(frozen=True)
class Check:
    id: str
    sentence: str
    fix: str
    when: Condition
    stage: Stage
    needs_sandboxes: bool
    """Whether it uses or inspects a sandbox without taking `hermes` or `sandbox`. lanes.py goes by this."""

    def applies(self, plan: Plan, request: Request) -> bool:
        asked = not request.only or any(fnmatchcase(self.id, pattern) for pattern in request.only)
        is_later = self.id in AFTER_THE_SWITCH
        is_due = not request.candidate or (self.stage == "up" and is_later == request.after_switch)
        return asked and is_due and bool(self.when(plan))


_declared: dict[str, Check] = {}


def check(
    id: str,
    sentence: str,
    fix: str = RUN_UP,
    *,
    when: Condition = lambda plan: True,
    stage: Stage = "up",
    needs_sandboxes: bool = False,
) -> Callable[[F], F]:
    """Makes a function a pytest test of the catalogue. `verify` runs those of every stage."""

    def declare(function: F) -> F:
        _declared[id] = Check(id, sentence, fix, when, stage, needs_sandboxes)
        vars(function)["hermes_check"] = _declared[id]
        return function

    return declare


def modules() -> dict[str, Path]:
    """Finds the modules with checks, by name: the common ones, and those of each backend and service."""
    paths = sorted([*_PACKAGE.glob("proof/checks/[!_]*.py"), *_PACKAGE.glob("*/*/checks.py")])
    return {".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts): path for path in paths}


def all_checks() -> list[Check]:
    for name in modules():
        import_module(name)
    return sorted(_declared.values(), key=lambda declared: declared.id)


def fail(finding: str) -> NoReturn:
    """Fails the check with a finding. Unlike `assert`, this never shows the values that were compared."""
    pytest.fail(finding, pytrace=False)


def expect(holds: object, finding: str) -> None:
    if not holds:
        fail(finding)


def expect_none(findings: list[str]) -> None:
    expect(not findings, "; ".join(findings))


def control(works: object, what: str) -> None:
    """Fails the check unless its control works.

    A probe that fails everywhere would make every barrier look sound.
    """
    expect(works, f"the probe proves nothing, because its control failed: {what}")


def guarantees(guarantee: Guarantee) -> Condition:
    return lambda plan: guarantee in plan.sandbox.guarantees


def backend_is(name: str) -> Condition:
    return lambda plan: plan.stack.backend == name


def dedicated(plan: Plan) -> bool:
    return plan.stack.dedicated


def self_hosted(plan: Plan) -> bool:
    return not plan.stack.is_cloud
