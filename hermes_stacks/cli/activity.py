"""The command that shows what an agent did."""

import os
from collections import Counter
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal, times
from hermes_stacks.cli.options import Json, StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.protocol import Event
from hermes_stacks.operations.activity import Activity, activity_of
from hermes_stacks.proof.reports import rendered


def _moment(event: Event) -> datetime:
    return datetime.fromtimestamp(event.time, UTC)


def _dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def _counts(found: Activity) -> Counter[str]:
    """Counts the events by kind, and the messages `received`, jobs that `ran` and `refused` connections."""
    counts = Counter[str]()
    for event in found.events:
        counts[event.kind] += event.times
        counts["received"] += event.kind == "message" and event.subject.startswith("from ")
        counts["ran"] += (event.kind, event.text) == ("job", "ran")
        counts["refused"] += event.times * (event.kind == "connection" and event.refused)
    return counts


def _print(found: Activity) -> None:
    for event in found.events:
        marks = ["REFUSED"] * event.refused + [f"{event.times}x"] * (event.times > 1)
        marks += [] if event.cost_usd is None else [_dollars(event.cost_usd)]
        # On one line, so that the agent's text cannot pass for another event.
        line = " ".join([*marks, f"{event.subject}:", *event.text.split()])
        terminal.print_beside(f"{_moment(event):%m-%d %H:%M:%S} {event.kind:10} | ", line)
    spent = ""
    if found.spending:
        spent = f" It spent {_dollars(sum(found.spending.values()))} on the whole days that this touches."
    since = terminal.moment(found.since.isoformat())
    print(f"\n{found.stack} has {len(found.events):,} events since {since}.{spent}")
    terminal.print_list("About this record:", found.notes)


def _page(found: Activity) -> str:
    shown = [
        each._replace(subject=terminal.plain(each.subject), text=terminal.plain(each.text))
        for each in found.events
    ]
    days = [(day, list(events)) for day, events in groupby(shown, lambda event: _moment(event).date())]
    return rendered(
        "activity.html.j2", found=found, days=days, counts=_counts(found), moment=_moment, dollars=_dollars
    )


def activity(
    stack: StackName,
    since: Annotated[str, typer.Option(metavar="TIME", help=f"As in {times.EXAMPLES}.")] = "7d",
    as_json: Json = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page for a client.")] = None,
) -> None:
    """Show the agent's messages, tool calls, jobs, connections and spending by time, in UTC."""
    if (start := times.moment_of(since)) > datetime.now(UTC):
        raise UsageError(f"--since is {terminal.moment(start.isoformat())}, which is in the future.")
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise UsageError(f"{html} cannot be written. Name a file in a folder that exists.")
    found = activity_of(deployed_stack(stack), start)
    if html:
        os.umask(0o077)  # it has the conversations
        html.write_text(_page(found), "utf-8")
    if as_json:
        events = [
            each._asdict() | {"time": _moment(each).isoformat(timespec="milliseconds")}
            for each in found.events
        ]
        row = {"stack": stack, "since": start.isoformat(timespec="seconds"), "events": events}
        terminal.print_json([row | {"spending": found.spending, "notes": found.notes}])
    elif html:
        print(html)
    else:
        _print(found)
