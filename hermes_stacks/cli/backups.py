"""The commands that save the workspace and the agent's memory, and put them back."""

import signal
import sys
from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import All, Json, StackName, StackNames
from hermes_stacks.cli.selection import Selection, deployed_stack
from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.operations import backup as saving
from hermes_stacks.operations import restore as restoring
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.services.backup import clock_warnings
from hermes_stacks.trees import Tree

_MOST_SHOWN = 20


def _named(parts: list[str]) -> str:
    return " and the ".join(part for part in parts if part != "sandboxes")


def _details(notes: dict[str, Tree]) -> Tree:
    def of(kind: str) -> dict[str, str]:
        return {f"{part}/{path}": text for part, each in notes.items() for path, text in each[kind].items()}

    warnings = [f"{path} {text}." for path, text in of("warnings").items()]
    return {"parts": list(notes), "left_out": of("left_out"), "warnings": warnings}


def _print_notes(stack: str, details: Tree) -> None:
    by_reason = defaultdict(list)
    for path, reason in details["left_out"].items():
        by_reason[reason].append(path)
    for reason, paths in sorted(by_reason.items()):
        more = f" and {len(paths) - _MOST_SHOWN} more" if len(paths) > _MOST_SHOWN else ""
        print(
            printable(f"{stack}: left out ({reason}): {', '.join(paths[:_MOST_SHOWN])}{more}"),
            file=sys.stderr,
        )
    for warning in details["warnings"]:
        print(printable(f"{stack}: WARNING: {warning}"), file=sys.stderr)


def backup(
    stacks: StackNames = None,
    everything: All = False,
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE", help="A file, a folder for each STACK-TIME.tar, or - for standard output."
        ),
    ] = ".",
    as_json: Json = False,
) -> None:
    """Save the workspace and the agent's memory. The file is not encrypted, and may hold secrets."""
    selection = Selection(stacks, everything, sources=False)
    names, streams = selection.names, out == "-"
    is_folder = not streams and (Path(out).is_dir() or out.endswith("/"))
    if len(names) > 1 and not is_folder:
        raise UsageError("For several stacks, --out must name a folder that exists.")
    if streams and (as_json or sys.stdout.isatty()):
        raise UsageError("`--out -` needs standard output for itself. Send that to a file or a program.")
    selection.ask_for_sudo()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no half of a file is left

    def job(name: str, progress: Progress) -> Outcome:
        deployed = DeployedStack.load(selection.project, name)
        progress("Saving")
        path = Path(out, f"{name}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar") if is_folder else Path(out)
        try:
            notes = saving.stream(deployed, sys.stdout.buffer) if streams else saving.save(deployed, path)
        except OSError as error:
            raise StackError(f"The backup could not be written to {path}, here: {error.strerror}.") from None
        return Outcome(name, "ok", str(path), details={"file": str(path), **_details(notes)})

    def show(outcome: Outcome) -> None:
        _print_notes(outcome.stack, outcome.details)
        if not streams:
            print(f"Saved the {_named(outcome.details['parts'])} to {outcome.summary}")

    finish(run_all(names, job, None), as_json, show)


def backups(
    stack: StackName,
    now: Annotated[bool, typer.Option("--now", help="Save a snapshot first.")] = False,
    as_json: Json = False,
) -> None:
    """List the snapshots in the repository of a stack's scheduled backups."""
    deployed = deployed_stack(stack)
    if now:
        details = _details((saved := saving.snapshot_now(deployed))["notes"])
        _print_notes(stack, details | {"warnings": details["warnings"] + clock_warnings(saved)})
    found = saving.snapshots_of(deployed)
    if as_json:
        terminal.print_json([{"stack": stack, "snapshots": found}])
    elif not found:
        print(
            terminal.pasteable(f"There is no snapshot yet. To save one: hermes-stacks backups {stack} --now")
        )
    else:
        rows = ([each["id"][:8], terminal.moment(each["time"]), each["of"], each["host"]] for each in found)
        terminal.print_table(
            ["Snapshot", "Made", "Stack", "Host"], (list(map(printable, row)) for row in rows)
        )


def restore(
    stack: StackName,
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, show_default=False)] = None,
    snapshot: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Restore this snapshot from `backups`, in place of a file."),
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="STACK", help="Accept a backup that was made of this other stack."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Put a backup into a stack that is up, on any host. What is in the way is moved aside, never deleted."""
    if not (source := file or snapshot) or (file and snapshot):
        raise UsageError("Name either a file or, with --snapshot, a snapshot.")
    deployed = deployed_stack(stack)

    def job(name: str, progress: Progress) -> Outcome:
        details = asdict(restoring.restore(deployed, source, origin or stack, progress))
        if reason := details.pop("not_running"):
            error = f"The files are restored, but {reason}\nRun `hermes-stacks up {stack}`."
            return Outcome(name, "failed", error=error, details=details)
        return Outcome(name, "ok", details=details)

    def show(outcome: Outcome) -> None:
        _print_notes(stack, outcome.details | {"left_out": {}})
        for folder in outcome.details["asides"]:
            print(f"What was in the way is now in {folder}")
        print(f"Restored the {_named(outcome.details['parts'])}.")

    finish(run_all([stack], job, None), as_json, show)
