"""Arguments and options that several commands share."""

from contextlib import suppress
from typing import Annotated

import typer

from hermes_stacks.errors import StackError
from hermes_stacks.project.project import Project


def _stack_names(incomplete: str) -> list[str]:
    with suppress(StackError):
        return [name for name in Project.find().stack_names() if name.startswith(incomplete)]
    return []


StackName = Annotated[str, typer.Argument(help="The stack's name.", autocompletion=_stack_names)]
StackNames = Annotated[
    list[str] | None,
    typer.Argument(
        help="Names, or patterns such as 'client-*'.", autocompletion=_stack_names, show_default=False
    ),
]
StackPattern = Annotated[
    str, typer.Argument(help="A name, or a pattern such as 'client-*'.", autocompletion=_stack_names)
]
All = Annotated[bool, typer.Option("--all", help="Every stack of the project.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Parallel = Annotated[int, typer.Option(min=1, metavar="N", help="How many stacks to work on at once.")]
Refresh = Annotated[
    bool,
    typer.Option(help="Look at the hosts first. Pass --no-refresh after a host's address or key changed."),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also show each resource and its inputs.")]
