"""The commands that make projects and stacks."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.terminal import pasteable
from hermes_stacks.errors import StackError
from hermes_stacks.project import secrets
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.scaffold import add_stack, init_project
from hermes_stacks.project.state import EXPORTED


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Make a Pulumi project of your own, with the stack `dev` and the presets."""
    print(f"Made {init_project(folder).root}. There, run one of these:")
    print("  hermes-stacks up                      for an agent on this machine")
    print("  hermes-stacks new NAME --host HOST    for one on a server")


def new(
    stack: Annotated[str, typer.Argument(help="The new stack's name.")],
    example: Annotated[
        str, typer.Option("--from", metavar="EXAMPLE", help="The example to start from.")
    ] = "docker",
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Its host, in place of the example's.")
    ] = None,
    telegram: Annotated[
        str | None, typer.Option(metavar="USER", help="The number of the user who may talk to its bot.")
    ] = None,
) -> None:
    """Add a commented stack file with a key of its own, and the secrets that can be random."""
    project = Project.find()
    path = add_stack(project, stack, example, host=host, telegram=telegram)
    engine = PulumiStack(project, stack)
    print(f"Wrote {os.path.relpath(path)}.")
    if key := engine.key_variables().get("PULUMI_CONFIG_PASSPHRASE_FILE"):
        print(f"Its secrets are encrypted with {os.path.relpath(key)}, which git ignores. Keep a copy.")
    try:
        if made := secrets.generate_lacking(project, stack):
            print(f"Generated {' and '.join(made)}.")
    except StackError as error:
        print(f"Its secrets could not be generated: {error}")
    steps = [f"secret set {stack} {name}" for name in secrets.lacking(project, stack)]
    steps += [f"check {stack}", f"up {stack}"]
    print("Edit the file, then run:", *(pasteable(f"  hermes-stacks {step}") for step in steps), sep="\n")


def env(stack: StackName) -> None:
    """Print the exports for plain `pulumi`. Use: eval "$(hermes-stacks env STACK)"."""
    project = Project.find()
    engine = PulumiStack(project, project.require(stack))
    engine.select()
    # Newer engines read PULUMI_STACK, which unlike the selection belongs to one shell.
    for name, value in (engine.variables | {"PULUMI_STACK": stack}).items():
        copy = f" {EXPORTED}{name}={shlex.quote(value)}" if name.startswith("PULUMI_") else ""
        print(f"export {name}={shlex.quote(value)}{copy}")
