"""The command that hands a client their data."""

import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import Json, StackName
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import UsageError, printable
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.project import agent_files
from hermes_stacks.project.loading import StackFile
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.source_links import link_problems

_MOST_SHOWN = 20


def _loaded(project: Project, stack: str) -> StackFile:
    """Loads the stack with its persona, skills and scripts, to tell copies of them. An image may be gone."""
    file = project.load(stack, sources=False)
    is_safe = not any(link_problems(file.context.stack, project.root))
    files = agent_files.read(file.context.stack.agent, project.root)[0] if is_safe else []
    return replace(file, context=replace(file.context, files=files))


def export(
    stack: StackName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The zip to write.")],
    as_json: Json = False,
) -> None:
    """Write a zip for the client: the workspace, conversations, memory and the agent's own skills."""
    from hermes_stacks.operations import export as exporting  # slow to import

    file = _loaded(project := Project.find(), stack)
    deployed = DeployedStack(project, file.context)
    ask_for_sudo([file.context])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no half of a file is left

    def job(name: str, progress: Progress) -> Outcome:
        if file.made_by and not deployed.hermes.is_up:
            raise UsageError(
                f"Only your own program knows the secrets to keep out, so export {name} while it is up."
            )
        secrets = (
            PulumiStack(project, name).secrets() if file.context.stack.secrets and not file.made_by else {}
        )
        progress("Exporting")
        found = exporting.export(deployed, secrets.values(), out)
        counts = {"files": sum(found.workspace.values()), "conversations": len(found.conversations)}
        return Outcome(
            name,
            "ok",
            details={"file": str(out), **counts, "skills": len(found.skills), "notes": found.notes},
        )

    def show(outcome: Outcome) -> None:
        details = outcome.details
        for path, note in list(details["notes"].items())[:_MOST_SHOWN]:
            print(printable(f"{stack}: {path} {note}."), file=sys.stderr)
        counts = ", ".join(f"{kind}: {details[kind]:,}" for kind in ("files", "conversations", "skills"))
        print(f"Wrote {out} ({counts}). The client unpacks it, and opens index.html.")

    finish(run_all([stack], job, None), as_json, show)
