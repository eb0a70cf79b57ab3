"""The commands that stop and start gateways, without an update."""

from collections.abc import Callable
from typing import NoReturn

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import All, Json, Parallel, StackNames
from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.observe.gateway_state import unconnected
from hermes_stacks.host_agent.update import control
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.first_copy import FirstCopy

_Step = Callable[[str], dict[str, dict[str, str]] | None]


def _on_each(
    selection: Selection, step: _Step, doing: str, done: str, parallel: int, as_json: bool
) -> NoReturn:
    selection.ask_for_sudo()
    is_pause = step is control.pause

    def job(name: str, progress: Progress) -> Outcome:
        deployed = DeployedStack(selection.project, selection.file(name).context)
        site = deployed.require_up()
        if not (gateway := deployed.plan.stack.gateway):
            raise UsageError(f"{name} has no gateway, so nothing of it runs by itself.")
        if not is_pause:
            FirstCopy.unless_in_use(site, deployed.plan, is_first=False)
        progress(doing)
        platforms = site.call(step, site.policy)
        if lacking := {} if platforms is None else unconnected(gateway.hermes_names, platforms):
            reasons = " or ".join(f"{platform} ({reason})" for platform, reason in lacking.items())
            error = f"The gateway runs, but is NOT connected to {reasons}. Ask `hermes-stacks status {name}`."
            return Outcome(name, "failed", error=error)
        return Outcome(name, "ok", done, details={"state": "paused" if platforms is None else "running"})

    def show(outcome: Outcome) -> None:
        if len(selection.names) == 1:
            ending = f" To start it again, run: hermes-stacks resume {outcome.stack}" if is_pause else ""
            print(terminal.pasteable(f"{outcome.stack} is {done}.{ending}"))

    finish(run_all(selection.names, job, parallel), as_json, show)


def restart(
    stacks: StackNames = None, everything: All = False, as_json: Json = False, parallel: Parallel = 4
) -> None:
    """Restart the gateways, once their running turns have finished."""
    selection = Selection(stacks, everything, sources=False)
    _on_each(selection, control.restart, "Restarting", "running again", parallel, as_json)


def pause(
    stacks: StackNames = None, everything: All = False, as_json: Json = False, parallel: Parallel = 4
) -> None:
    """Stop the gateways and their jobs until `resume`. A pause outlasts `up` and a reboot."""
    selection = Selection(stacks, everything, sources=False)
    _on_each(selection, control.pause, "Pausing", "paused", parallel, as_json)


def resume(
    stacks: StackNames = None, everything: All = False, as_json: Json = False, parallel: Parallel = 4
) -> None:
    """End a pause."""
    selection = Selection(stacks, everything, sources=False)
    _on_each(selection, control.resume, "Starting the gateway", "running", parallel, as_json)
