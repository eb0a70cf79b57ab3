"""The command that deletes what `destroy` keeps."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.operations.purge import remains_of
from hermes_stacks.project.project import Project
from hermes_stacks.project.state import State


def _host_in_state(project: Project, stack: str) -> str | None:
    """Returns the host on which the state has the stack up, as it has after a move.

    Returns "" if it is up nowhere, and None if the state cannot be read.
    """
    with suppress(StackError):
        claims = State(project.root, quick=True).deployment(stack).claims
        return next((str(claim["site"]["host"]["address"]) for claim in claims), "")
    return None


def _offer_to_retire(project: Project, stack: str, *, retire: bool, may_ask: bool) -> None:
    if not retire:
        print(f"The stack's file is still there, so `up --all` would bring {stack} back, empty.")
    if retire or (may_ask and typer.confirm("Move it to stacks/retired?")):
        print(f"Moved the stack's file to {project.retire(stack).relative_to(project.root)}.")
    else:
        print(terminal.pasteable(f"To put the file away: hermes-stacks purge {stack} --retire"))


def purge(
    stack: StackName,
    confirm: Annotated[
        str | None, typer.Option(metavar="STACK", help="The stack's name again, to confirm without a prompt.")
    ] = None,
    retire: Annotated[bool, typer.Option("--retire", help="Then move its file to stacks/retired.")] = False,
) -> None:
    """Delete a destroyed stack's workspace, memory and account for good."""
    deployed = deployed_stack(stack)
    remains = remains_of(deployed)
    if (elsewhere := _host_in_state(deployed.project, stack)) and retire:
        raise UsageError(f"{stack} is up on {elsewhere}, and needs its file. Leave out --retire.")
    terminal.print_list("This stays:", remains.kept)
    terminal.print_list("This will be deleted for good:", remains.paths_to_purge)
    if remains.paths_to_purge:
        if (confirm or typer.prompt(f"\nType {stack} to go on")) != stack:
            raise UsageError("That is not the stack's name, so nothing was deleted.")
        remains.delete()
        print(f"Purged {stack}.")
    elif remains.kept:
        print("\nNothing was deleted.")
    else:
        hosts = " or ".join(str(deployment.site.host) for deployment in deployed.deployments)
        print(f"Nothing is left of {stack} on {hosts}.")
    if elsewhere:
        print(f"{stack} is up on {elsewhere}. Put that back as its `host`.")
    elif retire or elsewhere is not None:
        _offer_to_retire(deployed.project, stack, retire=retire, may_ask=sys.stdin.isatty() and not confirm)
