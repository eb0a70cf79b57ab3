"""The commands for the secrets of one stack, or of all that match a pattern."""

import getpass
import shlex
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer
from pydantic import TypeAdapter, ValidationError

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, finish, run_all
from hermes_stacks.cli.options import All, Json, StackName, StackNames, StackPattern
from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.project import secrets
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.spec.variables import StoredName

_HELP = "The secret's name, such as OPENROUTER_API_KEY."
_Name = Annotated[str, typer.Argument(help=_HELP)]
_AT_ONCE = 4


def _require_name(name: str) -> None:
    try:
        TypeAdapter(StoredName).validate_python(name)
    except ValidationError:
        # Not quoted: NAME=value is a likely mistake.
        raise UsageError(
            "That cannot name a secret. Give a name such as GIT_TOKEN, and no TERMINAL_* or HERMES_* name."
        ) from None


def _read_secret(name: str) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(f"{name}: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise UsageError("The value is not UTF-8 text.") from None


def _stacks_to_change(project: Project, pattern: str) -> list[str]:
    """Lists the stacks that match, and raises if the key of one is missing.

    That is found out now, and not after half of the stacks have changed.
    """
    stacks = project.select([pattern], False)
    for stack in stacks:
        PulumiStack(project, stack).key_variables(make=False)
    return stacks


def _change_each(pattern: str, stacks: list[str], change: Callable[[str], str]) -> NoReturn:
    """Runs `change` on each stack, prints the result and exits.

    `change` returns what it did, or "" if there was nothing to do.
    """
    outcomes = run_all(stacks, lambda stack, _: Outcome(stack, "ok", change(stack)), _AT_ONCE, quietly=True)
    if any(outcome.summary for outcome in outcomes):
        lead = "The changes reach the hosts"
        if len(stacks) == 1:
            lead = f"{outcomes[0].summary}. It reaches the host"
        print(terminal.pasteable(f"{lead} with: hermes-stacks up {shlex.quote(pattern)}"))
    elif not any(outcome.error for outcome in outcomes):
        print("There was nothing to do.")
    finish(outcomes, False, print)


def set_secret(call: typer.Context, stack: StackPattern, name: _Name) -> None:
    """Encrypt a value, read from a prompt or standard input, into each stack that matches."""
    if call.args:  # which the usual error would quote
        raise UsageError(
            "Give only a stack and a name, and type the value at the prompt or pipe it in. "
            "An argument stays in your shell's history. Put a pattern such as '*' in quotes."
        )
    project = Project.find()
    stacks = _stacks_to_change(project, stack)
    _require_name(name)
    value = _read_secret(name)
    for each in stacks:
        if problems := list(secret_problems({name: value}, secrets.of_files(project, each), each)):
            raise InvalidStack(problems)

    def change(each: str) -> str:
        PulumiStack(project, each).set_secret(name, value)
        return f"Set {name}"

    _change_each(stack, stacks, change)


def generate(
    stack: StackPattern,
    name: Annotated[
        str | None, typer.Argument(help="Default: each missing secret that can be a random value.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a secret that already has a value.")
    ] = False,
) -> None:
    """Give each stack that matches a random value of its own, without showing it."""
    project = Project.find()
    stacks = _stacks_to_change(project, stack)
    if name:
        _require_name(name)
        if not replace and (taken := [each for each in stacks if name in secrets.stored(project, each)]):
            raise UsageError(
                f"{taken[0]} has {name} already, so nothing was changed. To lose that value, pass --replace."
            )
    elif replace:
        raise UsageError("Name the secret that is to be replaced.")

    def change(each: str) -> str:
        if name:
            secrets.generate(project, each, name)
        made = [name] if name else secrets.generate_lacking(project, each)
        return f"Generated {' and '.join(made)}" if made else ""

    _change_each(stack, stacks, change)


def remove(stack: StackName, name: _Name) -> None:
    """Take a secret out of the stack file."""
    project = Project.find()
    PulumiStack(project, project.require(stack)).remove_secret(name)
    print(terminal.pasteable(f"Removed {name}. It leaves the host with: hermes-stacks up {stack}"))


def get(stack: StackName, name: _Name) -> None:
    """Print a secret's value, in the clear."""
    project = Project.find()
    if name not in (names := secrets.stored(project, project.require(stack))):
        raise UsageError(f"{stack} has no secret of that name. It has {', '.join(names) or 'none'}.")
    print(PulumiStack(project, stack).secrets()[name])


def list_secrets(stacks: StackNames = None, everything: All = False, as_json: Json = False) -> None:
    """List the names of each stack's secrets, and of those that it lacks. It needs no key."""
    project = Project.find()
    rows = [
        (stack, secrets.stored(project, stack), secrets.lacking(project, stack))
        for stack in project.select(stacks or [], everything or not stacks)
    ]
    if as_json:
        entries = [dict(zip(("stack", "secrets", "missing"), row, strict=True)) for row in rows]
        terminal.print_json(entries)
    else:
        cells = (
            [stack, ", ".join(stored) or "-", ", ".join(lacking) or "-"] for stack, stored, lacking in rows
        )
        terminal.print_table(["Stack", "Secrets", "Missing"], cells)
