"""The commands for what outlives `destroy`: the workspace and the agent's memory."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import standing_of
from hermes_stacks.errors import UsageError
from hermes_stacks.operations import backup as backups
from hermes_stacks.operations.purge import remains_of


def _warn(message: str) -> None:
    print(message, file=sys.stderr)


def backup(
    stack: StackName,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: STACK-TIME.tar, here.")] = None,
) -> None:
    """Save the workspace and the agent's memory, without secrets. The gateway keeps running."""
    path = out or Path(f"{stack}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar")
    parts = backups.back_up(standing_of(stack), path, _warn)
    print(f"Saved the {' and the '.join(parts)} to {path}")


def restore(
    stack: StackName,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="STACK", help="The other stack that the backup was made of."),
    ] = None,
) -> None:
    """Put a backup into a stack that is up, on any host. What is in the way is moved aside, never deleted."""
    parts = backups.restore(standing_of(stack), file, origin or stack, tell=print, warn=_warn)
    print(f"Restored the {' and the '.join(parts)}.")


def purge(
    stack: StackName,
    confirm: Annotated[
        str | None, typer.Option(metavar="STACK", help="The stack's name again, in place of the question.")
    ] = None,
) -> None:
    """Delete a destroyed stack's workspace, memory and account for good."""
    remains = remains_of(standing_of(stack))
    terminal.print_list("This stays:", remains.kept)
    terminal.print_list("This will be deleted for good:", remains.doomed)
    if not remains.doomed:
        print(f"Nothing is left of {stack}.")
        return
    if (confirm or typer.prompt(f"\nType {stack} to go on")) != stack:
        raise UsageError("That is not the stack's name, so nothing was deleted.")
    remains.delete()
    print(f"Purged {stack}.")
