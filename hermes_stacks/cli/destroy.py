"""The commands that take a stack down, or release it after a killed run."""

from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.changes import details_of, show_notices
from hermes_stacks.cli.deploy import operate_on, up
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import All, Json, Parallel, StackName, StackNames, Yes
from hermes_stacks.cli.selection import Selection, refuse_renamed
from hermes_stacks.errors import StackError
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.project.engine_events import Operation
from hermes_stacks.project.state import State


def _refuse_if_up_without_state(selection: Selection, name: str) -> None:
    project = selection.project
    try:
        deployment = DeployedStack.load(project, name).hermes
    except StackError:
        deployment = None  # only the state can tell of a host that cannot be asked
    if deployment:
        deployment.refuse_stranded()
    refuse_renamed(State(project.root), name)
    if deployment and deployment.is_up:
        raise StackError(
            f"{name} is up on {deployment.site.host}, but its state is not here, so nothing was removed. "
            "Use the state that it was made with, or run `up` and then `destroy`."
        )


def destroy(
    stacks: StackNames = None,
    everything: All = False,
    yes: Yes = False,
    as_json: Json = False,
    parallel: Parallel = 4,
    forget: Annotated[
        bool,
        typer.Option("--forget", help="For a host that is gone: remove the stack from Pulumi's state only."),
    ] = False,
) -> None:
    """Remove the secrets, access and services. The workspace and the agent's memory stay."""
    selection = Selection.for_removal(stacks, everything)
    if not yes:
        terminal.confirm(f"{'Forget' if forget else 'Destroy'} {', '.join(selection.names)}?")
    selection.ask_for_sudo()

    def job(name: str, progress: Progress) -> Outcome:
        if forget:
            selection.engine(name).create_if_missing()
            selection.engine(name).run("stack", "rm", "--yes", "--force", "--preserve-config")
            notice = "forgotten. If its host is still alive it has the stack's secrets, so revoke them."
            return Outcome(name, "ok", "forgotten", details=details_of(Operation(notices=[notice])))
        operation = operate_on(
            selection.engine(name), ["destroy", "--yes", "--skip-preview", "--refresh=false"], progress
        )
        if not any(change.resource.startswith("Claim ") for change in operation.changes):
            _refuse_if_up_without_state(selection, name)
        kept = "destroyed. Its workspace and memory stay until `purge`"
        kept += ", which needs its stack file back." if name in selection.fileless else "."
        operation.notices.append(kept if operation.changes else "was not up.")
        return Outcome(
            name, "ok", "destroyed" if operation.changes else "was not up", details=details_of(operation)
        )

    finish(run_all(selection.names, job, parallel), as_json, show_notices)


def recover(
    stack: StackName,
    yes: Yes = False,
    then_up: Annotated[bool, typer.Option("--up", help="Then run `up`.")] = False,
) -> None:
    """Release Pulumi's lock on a stack, after a run was killed."""
    selection = Selection.for_removal([stack], False)
    if not yes:
        terminal.confirm(f"Has every other run on {stack} ended?")
    engine = selection.engine(stack if stack in selection.fileless else selection.project.require(stack))
    selection.ask_for_sudo()
    engine.unlock()
    engine.run("refresh", "--yes", "--skip-preview", "--clear-pending-creates")
    if then_up:
        up([stack], yes=True)
    print(f"{stack} is unlocked. Run your command again.")
