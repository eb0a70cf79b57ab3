"""The commands for a Hermes that was set up by hand."""

import os
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import Json
from hermes_stacks.cli.verify import file_option, report_files
from hermes_stacks.errors import UsageError, printable
from hermes_stacks.project.project import Project
from hermes_stacks.proof.results import Report
from hermes_stacks.spec.host import Host, HostField
from hermes_stacks.trees import Tree

_HOST = "`local`, an ssh_config alias, or user@address:port."
_User = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose Hermes it is, if not the login's. This needs sudo.")
]
_Home = Annotated[str | None, typer.Option(metavar="DIR", help="Its home on the host, if not ~/.hermes.")]
_HEADINGS = {"left out": "Left out:", "changed": "Changed:", "attention": "Look at these before `up`:"}


def _host(text: str) -> Host:
    try:
        return TypeAdapter[Host](HostField).validate_python(text)
    except ValidationError:
        raise UsageError(printable(f"`{text}` is not a host. Write {_HOST}")) from None


def audit(
    host: Annotated[str, typer.Argument(help=_HOST)],
    user: _User = None,
    home: _Home = None,
    as_json: Json = False,
    junit: Annotated[Path | None, file_option("JUnit XML")] = None,
    markdown: Annotated[Path | None, file_option("Markdown")] = None,
    html: Annotated[Path | None, file_option("one HTML page")] = None,
) -> None:
    """Check a Hermes that was set up by hand, and its profiles. It needs no project, and changes nothing."""
    from hermes_stacks.adopt import audit as auditing
    from hermes_stacks.adopt.finding import on_host
    from hermes_stacks.proof.reports import render_report

    files = report_files(junit, markdown, html)
    site, found = on_host(_host(host), user, home)
    if not found.hermes:
        raise UsageError(
            printable(f"{found.user} has no `hermes` on {site.host} that names its version. ")
            + "An audit asks Hermes itself: link it as ~/.local/bin/hermes, or start its gateway."
        )
    names = [printable(PurePosixPath(each.path).name) for each in found.homes]
    names[0] = printable(f"{found.user}@{site.host.address}")
    homes, reports = dict(zip(names, found.homes, strict=True)), dict[str, Report]()

    def job(name: str, progress: Progress) -> Outcome:
        progress("Asking Hermes, and entering a throwaway sandbox")
        reports[name] = report = auditing.audit(site, found, homes[name], name)
        details = report.public | {"home": homes[name].path, "gateway_runs": homes[name].gateway["runs"]}
        return Outcome(name, "ok" if report.verdict == "proven" else "failed", report.tally, details=details)

    def show(outcome: Outcome) -> None:
        report, runs = reports[outcome.stack], outcome.details["gateway_runs"]
        what = f"Hermes {report.hermes_version} in {printable(outcome.details['home'])} on {report.host}"
        print(f"\n{what}, whose gateway {'runs' if runs else 'does not run'}: {report.tally}.\n")
        terminal.print_checks(report.checks)
        terminal.print_list("Warnings:", report.warnings)
        terminal.print_list("Not covered:", report.exposures)

    outcomes = run_all(names, job, None)
    stopped = (replace(auditing.unchecked(site, found, each.stack), error=each.error) for each in outcomes)
    complete = [reports.get(report.stack, report) for report in stopped]
    for kind, path in files.items():
        path.write_text(render_report(kind, complete), "utf-8")
    finish(outcomes, as_json, show)


def import_stack(
    stack: Annotated[str, typer.Argument(help="The new stack's name.")],
    host: Annotated[str, typer.Option("--host", metavar="HOST", help=f"Where Hermes runs: {_HOST}")],
    user: _User = None,
    home: _Home = None,
    archive: Annotated[
        Path | None,
        typer.Option("--zip", metavar="FILE", help="Read this file from `hermes backup` instead."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a stack from a Hermes that was set up by hand. The first `up` copies its data."""
    from hermes_stacks.adopt import finding, stack_file
    from hermes_stacks.adopt.translation import translate
    from hermes_stacks.host_agent.adopt.existing import how_to_stop

    project, address = Project.find(), _host(host)
    stack_file.require_new(project, stack)
    if archive and (user or home):
        raise UsageError("A zip has no user or folder. Give either --zip, or --user and --home.")
    if archive:
        found, place = finding.in_zip(archive), archive.resolve()
        source = {
            "zip": str(place.relative_to(project.root) if place.is_relative_to(project.root) else place)
        }
        first = f"Stop the old gateway, if it still runs. Keep {archive} out of git: it has the secrets."
    else:
        _, found = finding.on_host(address, user, home)
        source, stop = {"user": found.user, "home": found.homes[0].path}, found.homes[0].gateway["stop"]
        first = stop and f"The old gateway must not share its bots. {how_to_stop(found.user, stop)}"
    draft, persona = translate(stack, host, found, source)
    stack_file.write(project, draft, persona)

    path, steps = project.stack_path(stack), [printable(first)] * bool(first)
    if as_json:
        row: Tree = {"stack": stack, "status": "ok", "error": "", "file": str(path)}
        row |= {"secrets": sorted(draft.secrets), "notes": list(map(asdict, draft.notes)), "first": steps}
        terminal.print_json([row])
        return
    print(f"Wrote {os.path.relpath(path)}. The original was not changed.")
    terminal.print_list("Encrypted in it; keep a copy of the stack's key:", sorted(draft.secrets))
    for kind, heading in _HEADINGS.items():
        terminal.print_list(
            heading, [f"{note.key}: {note.text}" for note in draft.notes if note.kind == kind]
        )
    copying = f"To copy the memory, sessions, skills, jobs and logins, run: hermes-stacks up {stack}"
    reading = "Read the file before you commit it. A secret of an unusual shape may be there in the clear."
    terminal.print_list("Next:", [reading, *steps, terminal.pasteable(copying)])
