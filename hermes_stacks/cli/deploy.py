"""The commands that run the engine."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Annotated

import typer

from hermes_stacks.backends.base import Context
from hermes_stacks.cli import terminal
from hermes_stacks.cli.advice import way_around_bubblewrap
from hermes_stacks.cli.changes import details_of, in_brief, show_changes, show_notices, with_forecast
from hermes_stacks.cli.fleet import Outcome, Progress, Status, finish, run_all
from hermes_stacks.cli.options import All, Json, Parallel, Refresh, StackNames, Verbose, Yes
from hermes_stacks.cli.selection import Selection
from hermes_stacks.cli.summary import show_exposures, show_summary, was_proven
from hermes_stacks.errors import StackError
from hermes_stacks.hosts.provisioner import ADOPT, DEEP
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.promotion import require_promoted
from hermes_stacks.operations.sharing import shared_scope_notices
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project import promotions
from hermes_stacks.project.engine_events import Operation, operate
from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.resources.unchanged import unchanged_stacks

_INTERRUPTED = re.compile(r"update cancell?ed|The engine was stopped")
_NOT_READ = (
    "The state already has this stack file. The host was NOT read, and may run something else. "
    "To compare them, run `drift`."
)


def operate_on(
    stack: PulumiStack, arguments: list[str], progress: Progress, variables: Mapping[str, str] | None = None
) -> Operation:
    try:
        return operate(stack, arguments, progress, variables)
    except StackError as error:
        if "no stack named" not in str(error):
            raise
    stack.create_if_missing()
    return operate(stack, arguments, progress, variables)


def _show_changes(selection: Selection, verbose: bool, outcome: Outcome) -> None:
    show_changes(outcome, selection.file(outcome.stack).values, verbose=verbose)


def _unchanged(selection: Selection, *, refresh: bool) -> dict[str, Operation]:
    return unchanged_stacks(selection.project, selection.files()) if refresh else {}


def _held_back(selection: Selection, name: str) -> list[str]:
    """Says why `up` would refuse the stack now, if it waits for a promotion."""
    context = selection.file(name).context
    try:
        if context.stack.promote_from and context.stack.install:  # only `up` asks a host's own Hermes
            site = DeployedStack(selection.project, context).hermes.site
            require_promoted(site, make_plan(with_digests(context)))
    except StackError as error:
        return [str(error)]
    return []


def _previews(
    selection: Selection, parallel: int, *, refresh: bool = True, deep: bool = False, as_drift: bool = False
) -> list[Outcome]:
    unchanged = _unchanged(selection, refresh=refresh and not deep)

    def job(name: str, progress: Progress) -> Outcome:
        selection.own_file(name)
        if not (operation := unchanged.get(name)):
            arguments = ["preview", f"--refresh={str(refresh).lower()}"]
            operation = operate_on(selection.engine(name), arguments, progress, {DEEP: "1"} if deep else {})
            operation = with_forecast(operation, ask_host=refresh)
            if refresh and operation.changes:
                operation.notices += _held_back(selection, name)
        status: Status = "drift" if as_drift and operation.changes else "ok"
        return Outcome(name, status, in_brief(operation, done=False), details=details_of(operation))

    return run_all(selection.names, job, parallel)


def preview(
    stacks: StackNames = None,
    everything: All = False,
    as_json: Json = False,
    parallel: Parallel = 4,
    verbose: Verbose = False,
    refresh: Refresh = True,
) -> None:
    """Show what `up` would change, and what that would interrupt."""
    selection = Selection(stacks, everything)
    selection.ask_for_sudo()
    previews = _previews(selection, parallel, refresh=refresh)
    finish(previews, as_json, partial(_show_changes, selection, verbose))


def drift(
    stacks: StackNames = None,
    everything: All = False,
    as_json: Json = False,
    parallel: Parallel = 4,
    verbose: Verbose = False,
    deep: Annotated[bool, typer.Option("--deep", help="Also run the roles in Ansible's check mode.")] = False,
) -> None:
    """Name what differs between the stacks and their hosts, and exit 3 if anything does."""
    selection = Selection(stacks, everything)
    selection.ask_for_sudo()
    previews = _previews(selection, parallel, deep=deep, as_drift=True)
    finish(previews, as_json, partial(_show_changes, selection, verbose))


@contextmanager
def _explaining_interrupts(context: Context) -> Iterator[None]:
    try:
        yield
    except StackError as error:
        if not _INTERRUPTED.search(str(error)):
            raise
        otherwise = "stops the agent" if context.stack.on_failure == "stop" else "goes back"
        raise StackError(
            f"{error}\nAn update that had begun may still have been completed. If it was not, the host "
            f"{otherwise} by itself. To see what is in force, run: hermes-stacks history {context.name}"
        ) from None


def _show_result(outcome: Outcome, selection: Selection, *, refresh: bool) -> None:
    show_notices(outcome)
    if len(selection.names) == 1 and (refresh or was_proven(outcome)):
        show_summary(outcome, selection.project, selection.file(outcome.stack).context)


def up(
    stacks: StackNames = None,
    everything: All = False,
    yes: Yes = False,
    as_json: Json = False,
    parallel: Parallel = 4,
    verbose: Verbose = False,
    refresh: Refresh = True,
    canary: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Update N stacks first, and stop if one fails."),
    ] = 0,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take over a stack of this name whose file was lost.")
    ] = False,
) -> None:
    """Prepare, prove and switch to what the stack files say. A stack that fails goes back."""
    selection = Selection(stacks, everything)
    selection.ask_for_sudo(installing=True)
    if not yes:
        previews = _previews(selection, parallel, refresh=refresh)
        if all(outcome.error for outcome in previews):
            finish(previews, as_json, partial(_show_changes, selection, verbose))
        with redirect_stdout(sys.stderr):
            for outcome in previews:
                if outcome.details:
                    _show_changes(selection, verbose, outcome)
                else:
                    print(f"{outcome.stack}: {outcome.error}")
        terminal.confirm("Go on?")
    unchanged = _unchanged(selection, refresh=refresh)

    def job(name: str, progress: Progress) -> Outcome:
        arguments = ["up", "--yes", "--skip-preview", f"--refresh={str(refresh).lower()}"]
        context = selection.own_file(name).context
        with way_around_bubblewrap(selection.project, context), _explaining_interrupts(context):
            variables = {ADOPT: "1"} if adopt else {}
            operation = unchanged.get(name) or operate_on(
                selection.engine(name), arguments, progress, variables
            )
        operation.notices += shared_scope_notices(selection.project, context, operation.outputs)
        if not (refresh or operation.after):
            operation.notices.append(_NOT_READ)
        return Outcome(
            name, "ok", in_brief(operation, done=True), details=operation.outputs | details_of(operation)
        )

    sources = {each.name: source for each in selection.contexts() if (source := each.stack.promote_from)}
    names = promotions.in_order(selection.names, sources)
    outcomes, rest = run_all(names[:canary], job, parallel, after=sources), names[canary:]
    if any(outcome.status != "ok" for outcome in outcomes):
        outcomes += [Outcome(name, "skipped", "a canary failed") for name in rest]
    else:
        outcomes += run_all(rest, job, parallel, after=sources)
    show = partial(_show_result, selection=selection, refresh=refresh)
    finish(outcomes, as_json, show, partial(show_exposures, outcomes))
