"""Talks to a stack's agent. It asks only the host, so it needs no engine, state or key."""

import json
import os
import signal
import sys
from typing import Annotated

import typer

from hermes_stacks.backends.base import Context
from hermes_stacks.cli import advice, terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.hermes.compare import parse_config
from hermes_stacks.host_agent.protocol import PAUSED
from hermes_stacks.host_agent.update import home
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.update.outcomes import paused_notice
from hermes_stacks.project.project import Project

_NOT_COMPARED = ("model", "secrets")  # the one has its own message, and the record lacks the other's values


def _require_model(project: Project, context: Context, config: str) -> None:
    """Raises if the agent has no model, and warns if the stack file's is not on the host yet.

    In your own account, `hermes setup` may have chosen one that the stack file does not name.
    """
    name, wanted, found = context.name, context.stack.model, (parse_config(config) or {}).get("model")
    if isinstance(found, dict):
        found = found.get("default") or found.get("model") or found.get("provider")
    if not (wanted or found):
        raise UsageError(
            f"{name} has no model yet. {advice.adding_a_model(project, name)}\n{advice.other_providers()}"
        )
    if wanted and found != wanted.name:
        pending = f"The model {wanted.name} is in the stack file, but not yet on {context.stack.host}."
        if not found:
            raise StackError(f"{pending} Run `hermes-stacks up {name}` first.")
        notice = f"{pending} Until you run `hermes-stacks up {name}`, the old one answers."
        print(terminal.pasteable(notice), file=sys.stderr)


def _ready_agent(name: str) -> tuple[StackHost, dict[str, str]]:
    """Returns the stack's host and its Hermes, by the host's records. Raises if the agent cannot chat."""
    deployed = deployed_stack(name)
    project, context, site = deployed.project, deployed.context, deployed.entrance()
    entry, paused = f"{site.policy}/enter.json", f"{site.policy}/{PAUSED}"
    config = f"{deployed.hermes.claim['paths']['home']}/config.yaml"
    found = site.call(home.read, [entry, config, paused])
    if entry not in found or config not in found:
        raise deployed.not_up(deployed.hermes)
    installed = located_hermes(site, deployed.plan.hermes_command)
    if not installed:
        raise StackError(f"There is no Hermes on {site.host}. {advice.adding_hermes(project, context)}")
    _require_model(project, context, found[config]["text"])
    if paused in found and deployed.plan.stack.gateway:  # a newer Hermes would start a gateway for the chat
        raise StackError(paused_notice(name))
    stated, in_force = dict(context.stack), dict(deployed.plan.stack)
    if pending := [key for key in stated if stated[key] != in_force[key] and key not in _NOT_COMPARED]:
        notice = f"Until you run `hermes-stacks up {name}`, the old {', '.join(pending)} applies."
        print(terminal.pasteable(notice), file=sys.stderr)
    return site, installed


def _answer(site: StackHost, installed: dict[str, str], text: str) -> int:
    request = json.dumps(installed | {"text": text}).encode() + b"\n"
    process = site.start(site.entered([installed["python"], "-I"]), "host_agent.in_hermes.query")
    result = connection.completed(site.host, connection.finish(process, request, hold_stdin=True))
    stdout, stderr = (terminal.plain(said).strip("\n") for said in (result.stdout, result.stderr))
    if result.status:
        print(f"The turn failed on {site.host}.", *filter(None, [stdout, stderr]), sep="\n", file=sys.stderr)
    else:
        if stdout.lstrip().startswith("⚠ tirith"):  # Hermes warns of its missing scanner ahead of the answer
            warning, _, stdout = stdout.partition("\n")
            print(warning.strip(), file=sys.stderr)
        print(stdout)
    return 1 if result.status else 0


def chat(
    stack: StackName,
    query: Annotated[
        str | None,
        typer.Option(
            "--query", "-q", metavar="TEXT", help="Ask once and print the answer. `-` reads standard input."
        ),
    ] = None,
) -> None:
    """Talk to the stack's agent, on whichever host it is."""
    if query is None and not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("There is no terminal to chat on. Ask one question with -q TEXT.")
    if query is not None:
        query = (sys.stdin.buffer.read() if query == "-" else os.fsencode(query)).decode(errors="replace")
        if not query.strip():
            raise UsageError("The question is empty. Write it after -q.")
    site, installed = _ready_agent(stack)
    if query:
        raise typer.Exit(_answer(site, installed, query))
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for Hermes, which may well carry on
    raise typer.Exit(connection.attach(site.host, site.entered(["hermes", "chat"], terminal=True)))
