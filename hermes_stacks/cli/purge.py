"""The command that deletes what `destroy` keeps."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.host_agent.move import arriving, marks
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.purge import remains_of
from hermes_stacks.operations.removal import take_down
from hermes_stacks.project.project import Project
from hermes_stacks.project.relocation import Relocation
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


def _require_name(stack: str, confirm: str | None) -> None:
    if (confirm or typer.prompt(f"\nType {stack} to go on")) != stack:
        raise UsageError("That is not the stack's name, so nothing was deleted.")


def _elsewhere(stack: str, host: str) -> DeployedStack:
    project = Project.find()
    file = project.load(project.require(stack), sources=False)
    context = Relocation(project, file, host, "--host").loaded(sources=False).context
    ask_for_sudo([context])
    return DeployedStack(project, context)


def _give_up_move(deployed: DeployedStack, confirm: str | None) -> None:
    """Takes down the copy that an unfinished move made. Refuses a host on which the stack really is up."""
    site, name = deployed.hermes.site, deployed.name
    refusal = StackError(
        f"{name} is up on {site.host}, so nothing was deleted. If it is moving, finish that."
    )
    if not site.call(marks.is_awaited, site.policy):
        raise refusal
    print(f"{site.host} has the copy of {name} that an unfinished move made. All of it will be deleted.")
    _require_name(name, confirm)
    if not site.call(arriving.abandon, site.policy):
        raise refusal
    take_down(site, deployed.hermes.python, lambda _: None, for_a_move=True)


def purge(
    stack: StackName,
    confirm: Annotated[
        str | None, typer.Option(metavar="STACK", help="The stack's name again, to confirm without a prompt.")
    ] = None,
    retire: Annotated[bool, typer.Option("--retire", help="Then move its file to stacks/retired.")] = False,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Purge the copy that a move left on this other host."),
    ] = None,
) -> None:
    """Delete a destroyed stack's workspace, memory and account for good."""
    if host and retire:
        raise UsageError("With --host the stack lives on, and needs its file. Leave out --retire.")
    deployed = _elsewhere(stack, host) if host else deployed_stack(stack)
    if host and deployed.hermes.is_up:
        _give_up_move(deployed, confirm)
        deployed, confirm = _elsewhere(stack, host), stack
    remains = remains_of(deployed)
    if (elsewhere := _host_in_state(deployed.project, stack)) and retire:
        raise UsageError(f"{stack} is up on {elsewhere}, and needs its file. Leave out --retire.")
    terminal.print_list("This stays:", remains.kept)
    terminal.print_list("This will be deleted for good:", remains.paths_to_purge)
    if remains.paths_to_purge:
        _require_name(stack, confirm)
        remains.delete()
        print(f"Purged the copy of {stack} on {host}." if host else f"Purged {stack}.")
    elif remains.kept:
        print("\nNothing was deleted.")
    else:
        hosts = " or ".join(str(deployment.site.host) for deployment in deployed.deployments)
        print(f"Nothing is left of {stack} on {hosts}.")
    if host:
        return
    if elsewhere:
        print(f"{stack} is up on {elsewhere}. Put that back as its `host`.")
    elif retire or elsewhere is not None:
        _offer_to_retire(deployed.project, stack, retire=retire, may_ask=sys.stdin.isatty() and not confirm)
