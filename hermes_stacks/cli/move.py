"""The command that moves a live stack to another host."""

import json
import subprocess
import sys
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import Json, StackName, Yes
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.project import Project
from hermes_stacks.trees import Tree


def _in_a_worker(project: Project, stack: str, address: str, progress: Progress) -> Tree:
    """Runs the move in move_worker.py, which neither Ctrl-C nor a kill of our group reaches."""
    command, news = [sys.executable, "-P", "-m", "hermes_stacks.cli.move_worker", stack, address], {}
    pipe = subprocess.PIPE
    worker = subprocess.Popen(command, cwd=project.root, stdin=pipe, stdout=pipe, process_group=0)
    assert worker.stdin
    assert worker.stdout
    while True:
        try:
            if not (line := worker.stdout.readline()):
                break
            if "progress" in (news := json.loads(line)):
                progress(news["progress"])
        except KeyboardInterrupt:
            if worker.stdin.closed:
                raise
            print("Stopping. If the agent has been stopped, the move goes on to its end.", file=sys.stderr)
            worker.stdin.close()
    worker.wait()
    if "done" in news:
        return dict(news["done"])
    if "error" in news:
        raise (UsageError if news["exit_code"] == UsageError.exit_code else StackError)(news["error"])
    raise StackError(
        f"The move was cut short. To finish it, run it again. `hermes-stacks status {stack}` says more."
    )


def _show(outcome: Outcome) -> None:
    name, details = outcome.stack, outcome.details
    if details["has_moved"]:
        print(f"{name} has moved to {details['host']}, and is proven there. Commit its stack file.")
    else:
        print(f"{name} is on {details['host']} already.")
    terminal.print_list("Note:", details["notices"])
    if left := details["left"]:
        print(f"\n{left} keeps a copy of its data, without the secrets, until you run:")
        print(terminal.pasteable(f"  hermes-stacks purge {name} --host {left}"))


def move(
    stack: StackName,
    to: Annotated[str, typer.Option(metavar="HOST", help="The new host, written as in `host`.")],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Move a live stack with its data to another host. After a failure, run it again."""
    from hermes_stacks.resources.moving import Moving  # slow to import

    moving = Moving(project := Project.find(), stack, to)
    ask_for_sudo([moving.old.context, moving.file.context], installing=True)
    moving.require_possible()  # which also logs in to both hosts, while there is a terminal to ask on
    if not yes:
        terminal.confirm(f"Move {stack} to {moving.new.host}? Its agent is away for a few seconds.")

    def job(name: str, progress: Progress) -> Outcome:
        return Outcome(name, "ok", details=_in_a_worker(project, name, to, progress))

    finish(run_all([stack], job, None), as_json, _show)
