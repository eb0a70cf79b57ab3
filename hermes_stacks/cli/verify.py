"""The commands that enter a sandbox."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import All, Json, Parallel, StackName, StackNames
from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.overview import Overview, overview_of
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import Report
from hermes_stacks.proof.run import prove


def file_option(kind: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", dir_okay=False, help=f"Also write the report as {kind}.")  # type: ignore[no-any-return]


def report_files(junit: Path | None, markdown: Path | None, html: Path | None) -> dict[str, Path]:
    files = {kind: path for kind, path in (("xml", junit), ("md", markdown), ("html", html)) if path}
    for path in files.values():
        if not path.parent.is_dir():
            raise UsageError(f"{path.parent} is not a folder, so {path.name} could not be written.")
    return files


def _show(report: Report, *, alone: bool) -> None:
    if report.checks and (alone or report.failures):
        print(f"{report.stack} is {report.verdict}: {report.tally}.\n")
        terminal.print_checks(report.checks if alone else report.failures)
    terminal.print_list(f"Warnings for {report.stack}:", report.warnings)
    terminal.print_list("Not covered:", report.exposures if alone else [])


def verify(
    stacks: StackNames = None,
    everything: All = False,
    as_json: Json = False,
    parallel: Parallel = 4,
    live: Annotated[
        bool, typer.Option("--live", help="Also enter a throwaway cloud sandbox, which costs money.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run these checks alone, as in 'docker.*'.")
    ] = None,
    junit: Annotated[Path | None, file_option("JUnit XML")] = None,
    markdown: Annotated[Path | None, file_option("Markdown")] = None,
    html: Annotated[Path | None, file_option("one HTML page")] = None,
) -> None:
    """Run the stacks' checks. It changes nothing, and is safe beside a live agent."""
    files = report_files(junit, markdown, html)
    selection = Selection(stacks, everything)
    selection.ask_for_sudo()
    reports: dict[str, Report] = {}
    overviews: dict[str, Overview] = {}

    def job(name: str, progress: Progress) -> Outcome:
        request = replace(Request.from_project(selection.project, name), live=live, only=only or [])
        reports[name] = report = prove(request, progress)
        if html and report.checks:
            overviews[name] = overview_of(DeployedStack.load(selection.project, name))
        return Outcome(name, "ok" if report.ok else "failed", report.tally, report.error, report.public)

    outcomes = run_all(selection.names, job, parallel)
    complete = [
        reports.get(each.stack) or Report(each.stack, "", "", error=each.error or each.summary)
        for each in outcomes
    ]
    for kind, path in files.items():
        from hermes_stacks.proof.reports import render_report

        path.write_text(render_report(kind, complete, overviews), "utf-8")
    finish(outcomes, as_json, lambda outcome: _show(reports[outcome.stack], alone=len(outcomes) == 1))


def run(
    stack: StackName,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")
    ],
) -> None:
    """Run one command through Hermes, in a new sandbox on the workspace, and exit as it does."""
    from hermes_stacks.proof.cloud_tools import CloudTools
    from hermes_stacks.proof.hermes_tools import HermesTools
    from hermes_stacks.proof.subject import Subject

    selection = Selection([stack], False, sources=False)
    selection.ask_for_sudo()
    subject = Subject.of(Request.from_project(selection.project, stack, sources=False))
    if not subject.hermes:
        raise StackError(f"{subject.site.host} has no Hermes. Install it, or add `install` to the stack.")
    if subject.observed.stamp == "missing":
        print(f"The sandbox of {stack} is NOT proven, so this command may not be confined.", file=sys.stderr)
    with (CloudTools if subject.plan.stack.is_cloud else HermesTools)(subject) as tools:
        if (found := tools.settings["terminal"]["env_type"]) != subject.plan.stack.backend:
            raise StackError(
                f"Hermes would use the {found} backend, so nothing ran. Run `hermes-stacks up {stack}`."
            )
        answer = tools.run(shlex.join(command))
    if answer.get("error") and answer.get("exit_code") in (None, -1):
        raise StackError(f"Hermes did not run the command: {answer['error']}")
    if answer["output"]:
        terminal.passing_on(sys.stdout)(f"{answer['output']}\n".encode(errors="replace"))
    raise typer.Exit(answer["exit_code"])
