"""The commands that make projects, stacks and secrets."""

import getpass
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.terminal import pasteable
from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.project.layers import merged, read_layers
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.scaffold import add_stack, init_project
from hermes_stacks.project.state import EXPORTED
from hermes_stacks.spec.variables import StoredName
from hermes_stacks.trees import lookup

_Name = Annotated[str, typer.Argument(help="The secret's name, such as OPENROUTER_API_KEY.")]


def _engine(stack: str) -> PulumiStack:
    project = Project.find()
    return PulumiStack(project, project.require(stack))


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Make a Pulumi project of your own, with the stack `dev` and the presets."""
    print(f"Made {init_project(folder).root}. There, run: hermes-stacks up")


def new(
    stack: Annotated[str, typer.Argument(help="The new stack's name.")],
    example: Annotated[
        str, typer.Option("--from", metavar="EXAMPLE", help="The example to start from.")
    ] = "docker",
) -> None:
    """Add a commented stack file, with an encryption key of its own."""
    project = Project.find()
    path = add_stack(project, stack, example)
    key = PulumiStack(project, stack).key_variables().get("PULUMI_CONFIG_PASSPHRASE_FILE")
    print(pasteable(f"Wrote {path}. Edit it, then run: hermes-stacks check {stack}"))
    if key:
        print(f"Its secrets are encrypted with {key}, which git ignores. Keep a copy.")


def env(stack: StackName) -> None:
    """Print the exports for plain `pulumi`. Use: eval "$(hermes-stacks env STACK)"."""
    engine = _engine(stack)
    engine.select()
    # Newer engines read PULUMI_STACK, which unlike the selection belongs to one shell.
    for name, value in (engine.variables | {"PULUMI_STACK": stack}).items():
        copy = f" {EXPORTED}{name}={shlex.quote(value)}" if name.startswith("PULUMI_") else ""
        print(f"export {name}={shlex.quote(value)}{copy}")


def _read_secret(name: str) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(f"{name}: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise UsageError("The value is not UTF-8 text.") from None


def _file_secrets(stack: str) -> list[str]:
    """The stack is not valid yet, as long as it lacks them."""
    project = Project.find()
    values = merged(read_layers(project.stack_path(stack), project.root, project.stacks / "presets")[0])
    files = lookup(values, ("agent", "credential_files"))
    return [lookup(each, ("secret",)) for each in files.values()] if isinstance(files, dict) else []


def set_secret(stack: StackName, name: _Name) -> None:
    """Encrypt a value, read from a prompt or standard input, into the stack file."""
    engine = _engine(stack)
    try:
        TypeAdapter(StoredName).validate_python(name)
    except ValidationError:
        # Not quoted: NAME=value is a likely mistake.
        raise UsageError(
            "That cannot name a secret. Give a name such as GIT_TOKEN, and no TERMINAL_* or HERMES_* name."
        ) from None
    value = _read_secret(name)
    if problems := list(secret_problems({name: value}, _file_secrets(stack), stack)):
        raise InvalidStack(problems)
    engine.set_secret(name, value)
    print(pasteable(f"Set {name}. It reaches the host with: hermes-stacks up {stack}"))


def remove_secret(stack: StackName, name: _Name) -> None:
    """Take a secret out of the stack file."""
    _engine(stack).remove_secret(name)
    print(pasteable(f"Removed {name}. It leaves the host with: hermes-stacks up {stack}"))
