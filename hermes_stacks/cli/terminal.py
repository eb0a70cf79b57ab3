"""What people see, and what they are asked."""

import codecs
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import typer
from rich.cells import chop_cells
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.proof.results import Result
from hermes_stacks.trees import Tree

_STYLES = {"passed": "green", "ok": "green", "failed": "bold red", "invalid": "bold red"}
_STYLES |= {"not checked": "yellow", "drift": "yellow", "skipped": "yellow"}
_STYLES |= {"running": "green", "paused": "yellow", "down": "bold red", "unknown": "bold red"}
_OUR_COMMAND = re.compile(
    r"(?<![\w/.-])hermes-stacks(?= (up|history|rollback|chat|check|init|new|recover|secret|destroy|purge"
    r"|backups|restore|verify|status|logs|shell|hermes|restart|pause|resume|run|activity|alerts|move"
    r"|backup|dashboard)\b)"
)
# Whole escape sequences, and then all else that steers a terminal or turns the text around.
_STEERING = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[()][0-~]"
_STEERING += r"|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def plain(text: str, *, edits_its_line: bool = False) -> str:
    """Strips escape sequences and control characters from an agent's text.

    With `edits_its_line`, carriage returns and backspaces stay, so that a prompt can redraw its line.
    """
    return re.sub(_STEERING + ("" if edits_its_line else r"|[\r\x08]"), "", text)


def passing_on(stream: TextIO, *, raw: bool = False, edits_its_line: bool = False) -> Callable[[bytes], None]:
    """Returns a function that writes a command's output to `stream` as it comes.

    A terminal gets plain text, unless `raw` is set. Anything else gets the output unchanged.
    """
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(chunk: bytes) -> None:
        if stream.isatty() and not raw:
            chunk = plain(decoder.decode(chunk), edits_its_line=edits_its_line).encode()
        stream.buffer.write(chunk)
        stream.flush()

    return write


def pasteable(message: str) -> str:
    """Returns the message with `hermes-stacks` as it must be typed here.

    A checkout's command is not on PATH, nor is an inactive environment's.
    """
    if shutil.which("hermes-stacks"):
        return message
    checkout = Path(sys.prefix).parent / "hermes-stacks"
    program = os.path.join(".", os.path.relpath(checkout)) if checkout.is_file() else sys.argv[0]
    return _OUR_COMMAND.sub(lambda _: shlex.quote(program), message)


def moment(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(iso: str | None) -> str:
    if not iso:
        return "never"
    seconds = (datetime.now(UTC) - datetime.fromisoformat(iso)).total_seconds()
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f"{seconds // size:.0f}{unit} ago" for size, unit in units if seconds >= size), "just now")


def console(*, stderr: bool = False) -> Console:
    """Returns a Rich console that never reads users' text as markup, and never cuts a log at 80 columns."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(plain(cell), style=_STYLES.get(cell, "")) for cell in row))
    return grid


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, keep_whole: bool = False) -> None:
    """Prints a table. With `keep_whole`, a narrow terminal breaks each row once, and not every cell."""
    output = console()
    if keep_whole:
        output.width = 1000
    with output.capture() as captured:
        output.print(table(headings, rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(stacks: Sequence[Tree]) -> None:
    """Prints the output of --json, which has one entry for each stack."""
    print(json.dumps({"stacks": stacks}, indent=2))


def print_beside(margin: str, text: str) -> None:
    """Prints an agent's line after a margin.

    On a terminal each wrapped row has the margin too, so that none passes for our own output.
    """
    text = printable(plain(text).expandtabs(4))
    room = max(20, shutil.get_terminal_size().columns - len(margin) - 1)
    for number, row in enumerate(chop_cells(text, room) if text and sys.stdout.isatty() else [text]):
        print(f"{margin if not number else re.sub('[^|]', ' ', margin)}{row}")


def print_checks(checks: Iterable[Result]) -> None:
    def text(result: Result) -> str:
        fix = f"fix: {result.fix}" if result.status == "failed" else ""
        return "\n  ".join(filter(None, [result.sentence, result.detail, fix]))

    print_table(["", "", ""], ([result.status, result.id, text(result)] for result in checks))


def print_list(heading: str, items: Sequence[str]) -> None:
    if items:
        print(f"\n{heading}", *(f"  - {plain(item)}" for item in items), sep="\n")


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError("There is no terminal to ask on, so nothing was changed. Pass --yes.")
    if not typer.confirm(question, err=True):
        raise StackError("Nothing was changed.")
