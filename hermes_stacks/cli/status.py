"""The command that says whether the agents are working."""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from dataclasses import asdict
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.metrics import metrics_of
from hermes_stacks.cli.options import All, Json, StackNames
from hermes_stacks.cli.selection import stacks_by_host
from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.operations.status import Health, HealthProblem, health_on
from hermes_stacks.project.project import Project

_PATIENCE_SECONDS = 4  # after which the hosts that have answered are shown without the others
_HEADINGS = [
    "Stack",
    "",
    "State",
    "Platforms",
    "Model",
    "Proof",
    "Message",
    "Jobs",
    "Disk",
    "Memory",
    "Backup",
]


def _share(amount: dict[str, int] | None) -> str:
    if not amount:
        return "-"
    size, unit = (2**30, "G") if amount["limit"] >= 2**30 else (2**20, "M")
    return f"{amount['used'] / size:.{int(amount['used'] < 10 * size)}f}/{amount['limit'] / size:.3g}{unit}"


def _row(health: Health) -> list[str]:
    row = [health.stack, health.verdict, health.state]
    if not health.generation:
        return row + ["-"] * (len(_HEADINGS) - len(row))
    platforms = (
        name if state == "connected" else f"{name} ({state})" for name, state in health.platforms.items()
    )
    return [
        *row,
        ", ".join(platforms) or "-",
        health.model or "-",
        f"#{health.generation}, {terminal.ago(health.proven_at)}",
        terminal.ago(health.last_message_at),
        f"{len(health.failed_jobs)} failed" if health.failed_jobs else "-",
        _share(health.disk),
        _share(health.memory),
        terminal.ago(health.last_backup_at) if health.last_backup_at else "none",
    ]


def _budget_left(health: Health) -> str:
    spans = {"daily": "today", "monthly": "this month"}
    left = (
        f"${each['left']:,.2f} of ${each['limit']:,.2f} {spans[name]}" for name, each in health.budget.items()
    )
    return ", ".join(reversed(list(left))) or "-"


def _show(found: list[Health]) -> None:
    headings = [*_HEADINGS, *(["Budget left"] if any(health.budget for health in found) else [])]
    rows = ([*_row(health), _budget_left(health)][: len(headings)] for health in found)
    terminal.print_table(headings, rows, keep_whole=True)
    for health in (health for health in found if health.verdict != "ok"):
        print(f"\n{health.stack}:")
        for problem in health.problems:
            terminal.print_beside("  - ", problem.cause)
            print(f"    fix: {terminal.pasteable(problem.fix)}")
        if health.pending:
            terminal.print_beside("  - ", f"not in force: {', '.join(health.pending)}")
            print(f"    fix: {terminal.pasteable(f'run `hermes-stacks up {health.stack}`')}")
    sys.stdout.flush()


def _of_invalid_file(name: str, error: InvalidStack) -> Health:
    problems = [HealthProblem(str(each).partition("\n")[0], each.fix) for each in error.problems]
    return Health(name, "", "unknown", problems)


def status(
    stacks: StackNames = None,
    everything: All = False,
    as_json: Json = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics for node_exporter.")
    ] = False,
) -> None:
    """Say whether each agent is working, and how to fix it if not. Without names, all of them."""
    if as_json and prometheus:
        raise UsageError("Pass --json or --prometheus, not both.")
    project = Project.find()
    names = project.select(stacks or [], everything or not stacks)
    groups, invalid = stacks_by_host(project, names)
    found = [_of_invalid_file(name, error) for name, error in invalid.items()]
    unlisted = None if stacks or project.has_own_program else names
    with ThreadPoolExecutor(len(groups) or 1) as pool:
        asked = {pool.submit(health_on, group, unlisted): group.site.host for group in groups}
        answered, slow = wait(asked, None if as_json or prometheus else _PATIENCE_SECONDS)
        found += {
            (health.stack, health.host): health for future in answered for health in future.result()
        }.values()
        found.sort(key=lambda health: health.stack)
        if found and not (as_json or prometheus):
            _show(found)
        if slow:
            print(f"\nWaiting for {', '.join(sorted({str(asked[each]) for each in slow}))}.", file=sys.stderr)
        for future in as_completed(slow):
            print()
            _show(future.result())
            found += future.result()
    if prometheus:
        print(metrics_of(project.name, found), end="")
    elif as_json:
        rows = [
            asdict(health)
            | {"status": "invalid" if health.stack in invalid else health.verdict}
            | {"error": "; ".join(problem.cause for problem in health.problems)}
            for health in found
        ]
        terminal.print_json(rows)
    raise typer.Exit(2 if invalid else int(any(health.problems for health in found)))
