"""The command that shows the gateways' and Hermes's logs."""

import json
import sys
from datetime import UTC, datetime
from queue import SimpleQueue
from threading import Thread
from typing import Annotated

import typer

from hermes_stacks.cli import terminal, times
from hermes_stacks.cli.options import All, StackNames
from hermes_stacks.cli.selection import stacks_by_host
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.observe import logs as on_host
from hermes_stacks.host_agent.observe.logs import Line
from hermes_stacks.operations.by_host import StacksOnHost
from hermes_stacks.project.project import Project

_USUAL_LINES = 50
_News = SimpleQueue[list[Line] | str | None]
"""A batch of lines, an error, or the end of one host's."""


def _listen(group: StacksOnHost, news: _News, since: float, most: int | None, follow: bool) -> None:
    batch: list[Line] = []
    try:
        for said in group.site.lines(on_host.send, group.project, group.policies, since, most, follow):
            if not said.strip():
                news.put(batch)
                batch = []
            elif "stacks" in (entry := json.loads(said)):
                for name in sorted(group.contexts.keys() - entry["stacks"]):
                    news.put(group.not_up(name))
            else:
                batch.append(Line(**entry))
    except StackError as error:
        news.put(f"{', '.join(group.contexts)}: {error}")
    finally:
        news.put(None)


def _show(lines: list[Line], width: int, *, as_json: bool) -> None:
    for line in sorted(lines, key=lambda line: line.time):
        moment = datetime.fromtimestamp(max(0, line.time), UTC)
        if as_json:
            print(json.dumps(line._asdict() | {"time": moment.isoformat(timespec="milliseconds")}))
        else:
            for text in line.text.split("\n"):
                terminal.print_beside(
                    f"{moment:%m-%d %H:%M:%S} {line.stack:{width}} {line.source:7} | ", text
                )
    sys.stdout.flush()


def logs(
    stacks: StackNames = None,
    everything: All = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on with new lines, until Ctrl-C.")
    ] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"As in {times.EXAMPLES}.")] = None,
    most: Annotated[
        int | None,
        typer.Option(
            "--lines",
            "-n",
            min=0,
            max=10**6,
            metavar="N",
            help=f"For each stack. Default: {_USUAL_LINES}, or all with --since.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each line as JSON.")] = False,
) -> None:
    """Show the logs of the gateway and of Hermes, without the stack's secrets. Times are in UTC."""
    start = times.moment_of(since).timestamp() if since else 0
    project = Project.find()
    names = project.select(stacks or [], everything)
    groups, invalid = stacks_by_host(project, names)
    for error in invalid.values():
        print(error, file=sys.stderr)
    news: _News = SimpleQueue()
    request = (start, _USUAL_LINES if most is None and not since else most, follow)
    for group in groups:
        Thread(target=_listen, args=[group, news, *request], daemon=True).start()
    width, open_hosts, has_failed = max(map(len, names)), len(groups), False
    waiting: list[Line] = []
    while open_hosts:
        item = news.get()
        if item is None:
            open_hosts -= 1
        elif isinstance(item, str):
            print(terminal.pasteable(terminal.plain(item)), file=sys.stderr)
            has_failed = True
        elif follow:
            _show(item, width, as_json=as_json)
        else:
            waiting += item
    _show(waiting, width, as_json=as_json)
    raise typer.Exit(2 if invalid else int(has_failed))
