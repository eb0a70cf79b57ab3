"""The command that says what the agents have used."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Annotated

import typer

from hermes_stacks.cli import terminal, times
from hermes_stacks.cli.fleet import Outcome, finish
from hermes_stacks.cli.options import All, Json, StackNames
from hermes_stacks.cli.selection import stacks_by_host
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.observe.usage import AMOUNTS
from hermes_stacks.operations.usage import usage_on
from hermes_stacks.project.project import Project
from hermes_stacks.trees import Tree

_SOURCES = {
    "ledger": "Figures from the ledger are the broker's own counts, which the agent cannot change.",
    "hermes": "Figures from hermes are its own counts and estimates.",
}


def _footnote(rows: list[Tree]) -> str:
    notes = [note for source, note in _SOURCES.items() if any(row["source"] == source for row in rows)]
    return " ".join([*notes, "Costs are not a provider's bill."])


def _as_text(name: str) -> str:
    """Puts an apostrophe before a name that does not begin with a letter.

    A spreadsheet would otherwise take it for a formula, a number or a date.
    """
    return name if name[:1].isalpha() else f"'{name}"


def _write_csv(rows: list[Tree]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(["stack", "day", "model", *AMOUNTS, "source"])
    for row in rows:
        *amounts, cost = (row[key] for key in AMOUNTS)
        amounts.append("" if row["unpriced_tokens"] and not cost else f"{cost:.6f}")
        writer.writerow([_as_text(row["stack"]), row["day"], _as_text(row["model"]), *amounts, row["source"]])


def _summed(labels: list[str], rows: list[Tree]) -> list[str]:
    turns, given, made, read, written, unpriced, cost = (sum(row[key] for row in rows) for key in AMOUNTS)
    price = "unknown" if unpriced and not cost else f"${cost:,.2f}{' + unknown' if unpriced else ''}"
    sources = " and ".join(source for source in _SOURCES if any(row["source"] == source for row in rows))
    return [*labels, *(f"{amount:,}" for amount in (turns, given, made, read + written)), price, sources]


def _print_table(rows: list[Tree], names: list[str], key: str, first: date, last: date) -> None:
    """Prints the usage, summed by model and by `key`, which is `day` or `stack`."""
    groups: dict[tuple[str, str], list[Tree]] = {}
    for row in rows:
        groups.setdefault((row[key], row["model"]), []).append(row)
    if key == "stack":
        groups |= {(name, "-"): [] for name in set(names).difference(row["stack"] for row in rows)}
    print(f"From {first} to {last}, in UTC:\n")
    terminal.print_table(
        [key.capitalize(), "Model", "Turns", "Tokens in", "Tokens out", "Cached", "Cost", "From"],
        [
            *(_summed(list(labels), each) for labels, each in sorted(groups.items())),
            _summed(["Total", ""], rows),
        ],
    )
    unknown = " Some of these models have no price." * any(row["unpriced_tokens"] for row in rows)
    print(f"\n{_footnote(rows)}{unknown}")


def usage(
    stacks: StackNames = None,
    everything: All = False,
    since: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="The first day, as in 7d or 2026-12-01. Default: this month's."),
    ] = None,
    until: Annotated[str, typer.Option(metavar="DAY", help="The last day.")] = "today",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each stack, day and model.")] = False,
    as_json: Json = False,
) -> None:
    """Show turns, tokens and estimated cost, by stack, model and day. Without names, of all stacks."""
    if as_csv and as_json:
        raise UsageError("Pass --csv or --json, not both.")
    last = times.moment_of(until).date()
    first = times.moment_of(since).date() if since else last.replace(day=1)
    if first > last:
        raise UsageError(f"--since is {first}, which is after the last day, {last}.")
    project = Project.find()
    groups, invalid = stacks_by_host(project, project.select(stacks or [], everything or not stacks))
    outcomes = [Outcome(name, "invalid", error=str(error)) for name, error in invalid.items()]
    with ThreadPoolExecutor(len(groups) or 1) as pool:
        for answers in pool.map(lambda group: usage_on(group, first, last), groups):
            for name, found in answers.items():
                if isinstance(found, str):
                    outcomes.append(Outcome(name, "failed", error=found))
                else:
                    outcomes.append(
                        Outcome(name, "ok", details={"since": str(first), "until": str(last), "usage": found})
                    )
    outcomes.sort(key=lambda outcome: outcome.stack)
    if as_json:
        finish(outcomes, as_json, print)
    read = [outcome for outcome in outcomes if not outcome.error]
    rows = [{"stack": outcome.stack, **row} for outcome in read for row in outcome.details["usage"]]
    if as_csv:
        _write_csv(rows)
        print(_footnote(rows), file=sys.stderr)
    elif read:
        _print_table(
            rows, [outcome.stack for outcome in read], "stack" if outcomes[1:] else "day", first, last
        )
    for outcome in (outcome for outcome in outcomes if outcome.error):
        print(terminal.pasteable(f"{outcome.stack} is NOT counted: {outcome.error}"), file=sys.stderr)
    raise typer.Exit(2 if invalid else int(len(read) < len(outcomes)))
