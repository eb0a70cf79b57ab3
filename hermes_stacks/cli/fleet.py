"""One job on many stacks: in parallel, with live progress, and one summary. A failure stops no other."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NoReturn

import typer
from rich.live import Live

from hermes_stacks.cli import terminal
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.trees import Tree

Progress = Callable[[str], None]
Status = Literal["ok", "drift", "failed", "invalid", "skipped"]
_EXIT_CODES: dict[Status, int] = {"invalid": 2, "failed": 1, "skipped": 1, "drift": 3}  # the gravest first


@dataclass(frozen=True)
class Outcome:
    stack: str
    status: Status
    summary: str = ""
    error: str = ""
    details: Tree = field(default_factory=dict)
    """More keys for the JSON output."""


Job = Callable[[str, Progress], Outcome]


@contextmanager
def _board(total: int) -> Iterator[Callable[[str, str | None], None]]:
    """Shows live progress, and yields the function that updates it.

    That takes a stack's name and what it is doing, or None once it has ended.
    """
    doing: dict[str, str] = {}
    ended: list[str] = []

    def rows() -> list[list[str]]:
        count = [["", f"{len(ended)} of {total} done"]] if total > 1 else []
        return [*map(list, dict(doing).items()), *count]

    def update(name: str, message: str | None) -> None:
        if message is None:
            doing.pop(name, None)
            ended.append(name)
        elif doing.get(name) != message:
            doing[name] = message
            if not sys.stderr.isatty():
                sys.stderr.write(f"{name}: {message}\n")

    if not sys.stderr.isatty():
        yield update
        return
    with Live(
        get_renderable=lambda: terminal.table(["", ""], rows()),
        console=terminal.console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ):
        yield update


def run_all(
    names: Sequence[str],
    job: Job,
    parallel: int | None,
    *,
    quietly: bool = False,
    after: Mapping[str, str] | None = None,
) -> list[Outcome]:
    """Runs the job on each stack, and returns the outcomes.

    Without `parallel`, they run one after another in this thread, so that Ctrl-C ends the job at once.
    `after` has, for some stacks, an earlier one of `names` that must end first.
    """
    futures: dict[str, Future[Outcome]] = {}
    interrupted = threading.Event()

    def attempt(name: str) -> Outcome:
        try:
            if earlier := futures.get((after or {}).get(name, "")):
                wait([earlier])
                if interrupted.is_set():
                    return Outcome(name, "skipped", "interrupted")
            if not quietly:
                update(name, "Starting")
            return job(name, lambda message: update(name, message))
        except (StackError, OSError) as error:
            return Outcome(name, "invalid" if isinstance(error, UsageError) else "failed", error=str(error))
        finally:
            update(name, None)

    with _board(len(names)) as update:
        if parallel is None:
            return list(map(attempt, names))
        with ThreadPoolExecutor(parallel) as pool:
            for name in names:
                futures[name] = pool.submit(attempt, name)
            _wait_through_interrupts(list(futures.values()), interrupted)
    return [
        Outcome(name, "skipped", "interrupted") if future.cancelled() else future.result()
        for name, future in futures.items()
    ]


def _wait_through_interrupts(futures: list[Future[Outcome]], interrupted: threading.Event) -> None:
    """Waits for the jobs to end. Ctrl-C cancels those that have not started.

    The engines get the terminal's Ctrl-C too, and end in their own time.
    """
    notice = (
        "Stopping after the current step, which may be a whole update. Press Ctrl-C again to stop at once."
    )
    while not all(future.done() for future in futures):
        try:
            wait(futures, timeout=1)
        except KeyboardInterrupt:
            interrupted.set()
            print(notice, file=sys.stderr)
            notice = "Stopping at once."
            for future in futures:
                future.cancel()


def finish(
    outcomes: Sequence[Outcome],
    as_json: bool,
    show: Callable[[Outcome], None],
    then: Callable[[], None] = lambda: None,
) -> NoReturn:
    """Prints the outcomes, and exits with the gravest one's code. `then` ends the summary of several."""
    if as_json:
        rows = [
            {**each.details, "stack": each.stack, "status": each.status, "error": each.error}
            for each in outcomes
        ]
        terminal.print_json(rows)
    else:
        for outcome in (outcome for outcome in outcomes if outcome.details):
            show(outcome)
        sys.stdout.flush()
        for outcome in (outcome for outcome in outcomes if outcome.error):
            heading = f"\n{outcome.stack}:" if len(outcomes) > 1 else ""
            print(heading, terminal.pasteable(terminal.plain(outcome.error)), sep="\n", file=sys.stderr)
        if len(outcomes) > 1:
            print()
            cells = ([each.stack, each.status, each.summary] for each in outcomes)
            terminal.print_table(["Stack", "Result", ""], cells)
            counts = Counter(each.status for each in outcomes)
            print(", ".join(f"{count} {status}" for status, count in counts.items()))
            then()
    statuses = {outcome.status for outcome in outcomes}
    raise typer.Exit(next((code for status, code in _EXIT_CODES.items() if status in statuses), 0))
