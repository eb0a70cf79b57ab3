"""The commands for a stack's generations."""

import sys
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.changes import key_lines
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import Json, StackName, Yes
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import printable
from hermes_stacks.hosts.generation import Generation, needs_an_update
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.operations.history import (
    chosen,
    desired_again,
    generations_of,
    planned_again,
    roll_back,
    secrets_of,
)
from hermes_stacks.operations.update.outcomes import what_is_amiss
from hermes_stacks.operations.update.situation import forecast
from hermes_stacks.operations.update.steps import Situation, interruptions
from hermes_stacks.plan.changes import stack_changes
from hermes_stacks.trees import Tree


def history(stack: StackName, as_json: Json = False) -> None:
    """List the generations that the stack's host keeps."""
    deployed = deployed_stack(stack)
    kept = generations_of(deployed)
    rows: list[Tree] = [
        each.model_dump(include={"number", "proven_at", "hermes_version", "changes"})
        | {"current": each == deployed.generation}
        for each in kept
    ]
    now = Observation.of(deployed.hermes.site, deployed.hermes.claim["paths"]["home"])
    amiss = what_is_amiss(now, has_gateway=bool(deployed.plan.stack.gateway))
    if as_json:
        terminal.print_json([{"stack": stack, "generations": rows, "in_force": not amiss}])
        return
    terminal.print_table(
        ["Generation", "", "Proven", "Hermes", "Changed"],
        (
            [
                str(row["number"]),
                "current" if row["current"] else "",
                terminal.moment(row["proven_at"]),
                row["hermes_version"],
                ", ".join(row["changes"]) or ("first" if row["number"] == 1 else "the host alone"),
            ]
            for row in rows
        ),
    )
    if amiss:
        print(f"\nThe current generation is NOT in force. {amiss}")
    if now.generation and now.generation.void_because:
        print(f"\n{needs_an_update(stack, now.generation.void_because)}")


def _consequences(
    current: Generation, earlier: Generation, secrets: list[str], situation: Situation
) -> list[str]:
    lines = key_lines(stack_changes(current.plan, earlier.plan, secrets))
    lines += interruptions(situation)
    if earlier.plan.plan().stack.install and current.hermes_version != earlier.hermes_version:
        lines.append(
            f"The databases go back to how Hermes {earlier.hermes_version} left them. Later conversations "
            "are kept in .saved-databases, in the Hermes home."
        )
    return lines


def rollback(
    stack: StackName,
    to: Annotated[
        int | None, typer.Option(metavar="N", help="Default: the one that the current one replaced.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Go back to an earlier generation, with its secrets. The stack file stays as it is."""
    deployed = deployed_stack(stack)
    earlier = chosen(deployed, to)
    current = deployed.generation
    assert current
    theirs, secrets = secrets_of(deployed, current), secrets_of(deployed, earlier)
    differing = [name for name, value in secrets.items() if theirs.get(name) != value]
    earlier = planned_again(deployed, earlier)
    site, desired = desired_again(deployed, earlier, secrets)
    situation = forecast(site, desired, differing)
    lines = (f"  {printable(line)}" for line in _consequences(current, earlier, differing, situation))
    print(f"{stack}: from generation {current.number} to {earlier.number}", *lines, sep="\n", file=sys.stderr)
    if not yes:
        terminal.confirm("Go on?")

    def job(name: str, progress: Progress) -> Outcome:
        report = roll_back(deployed.project.root, site, desired, progress)
        return Outcome(
            name, "ok", report.tally, details={"generation": earlier.number, "warnings": report.warnings}
        )

    def show(outcome: Outcome) -> None:
        print(f"{stack} is at generation {earlier.number} again. Checks: {outcome.summary}.")
        print("The stack file is unchanged: `drift` shows how it differs, and `up` applies it again.")
        terminal.print_list("Warnings:", outcome.details["warnings"])

    finish(run_all([stack], job, 1), as_json, show)
