"""What people see, and what they are asked."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.proof.results import Result

_STYLES = {"passed": "green", "ok": "green", "failed": "bold red", "invalid": "bold red"}
_STYLES |= {"not checked": "yellow", "drift": "yellow", "skipped": "yellow"}
_OUR_COMMAND = re.compile(
    r"(?<![\w/.-])hermes-stacks"
    r"(?= (up|history|rollback|chat|check|init|new|recover|secret|destroy|purge|backups|restore)\b)"
)


def pasteable(message: str) -> str:
    """With our command as it must be typed: a checkout's is not on PATH, nor an inactive environment's."""
    if shutil.which("hermes-stacks"):
        return message
    checkout = Path(sys.prefix).parent / "hermes-stacks"
    program = os.path.join(".", os.path.relpath(checkout)) if checkout.is_file() else sys.argv[0]
    return _OUR_COMMAND.sub(lambda _: shlex.quote(program), message)


def moment(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def console(*, stderr: bool = False) -> Console:
    """Users' text is never markup, and a log is never cut at 80 columns."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(cell, style=_STYLES.get(cell, "")) for cell in row))
    return grid


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    output = console()
    with output.capture() as captured:
        output.print(table(headings, rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_checks(checks: Iterable[Result]) -> None:
    def text(result: Result) -> str:
        fix = f"fix: {result.fix}" if result.status == "failed" else ""
        return "\n  ".join(filter(None, [result.sentence, result.detail, fix]))

    print_table(["", "", ""], ([result.status, result.id, text(result)] for result in checks))


def print_list(heading: str, items: Sequence[str]) -> None:
    if items:
        print(f"\n{heading}", *(f"  - {item}" for item in items), sep="\n")


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError("There is no terminal to ask on, so nothing was changed. Pass --yes.")
    if not typer.confirm(question, err=True):
        raise StackError("Nothing was changed.")
