"""`account.limits`, `account.egress` and `account.isolated`: what holds for all that an account runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.spec.layout import Layout
from hermes_stacks.spec.stack import Stack


@dataclass(frozen=True)
class Confined:
    """One dedicated account, on Hermes's host or on a target."""

    layout: Layout
    has_workspace: bool
    has_engine: bool = False
    allowed_hosts: list[str] | None = None
    connects_to: tuple[tuple[str, int], ...] = ()
    own_ports: tuple[int, ...] = ()
    """On loopback."""


def proxy_variables(stack: Stack) -> dict[str, str]:
    return {}


def allowed_hosts(context: Context, sandbox: Sandbox) -> list[str] | None:
    return None


def needs_session(stack: Stack) -> bool:
    return False


def confinement_roles(stack: Stack, confined: Confined) -> list[Role]:
    return []


def confinement_problems(context: Context) -> Iterator[Problem]:
    for key in sorted(context.stack.account.model_fields_set & {"limits", "egress", "isolated"}):
        yield Problem(f"account.{key}", "cannot be enforced by this version", "remove it")
