"""The commands that hand your terminal to a program on a stack's host."""

import signal
import sys
from typing import Annotated, NoReturn

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.sandbox.shell import on_a_new_terminal, terminal_kind
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.stack_host import StackHost

_Raw = Annotated[
    bool, typer.Option("--raw", help="Let it colour text and move the cursor, as an editor or a menu must.")
]


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _say(words: str) -> None:
    """Prints our own message to standard error in bold, which no text from the host can be."""
    terminal.console(stderr=True).print(words, style="bold", soft_wrap=True)


def _hand_over(site: StackHost, command: list[str], *, raw: bool) -> int:
    if not _has_terminal():
        stdout, stderr = (terminal.passing_on(stream, raw=raw) for stream in (sys.stdout, sys.stderr))
        return connection.relay(site.host, site.entered(command), stdout, stderr)
    command = site.entered(command, terminal=True)
    if site.host.is_local and not site.account:  # neither ssh nor runuser stands between it and our terminal
        command = on_a_new_terminal(sys.executable, command, terminal_kind() if raw else "dumb")
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the program
    return connection.attach(
        site.host, command, None if raw else terminal.passing_on(sys.stdout, edits_its_line=True)
    )


def shell(
    stack: StackName,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="A program and its arguments.", show_default=False),
    ] = None,
    raw: _Raw = False,
) -> NoReturn:
    """Open a shell, or run a command, in the agent's live sandbox."""
    deployed = deployed_stack(stack)
    instead = f"For a command in a new one, use: hermes-stacks run {stack} -- COMMAND"
    if deployed.context.stack.is_cloud:
        raise UsageError(
            f"The sandbox of {stack} is at its provider, whose own tools can enter it. {instead}"
        )
    site = deployed.entrance()
    if not (way_in := deployed.plan.sandbox.shell):
        raise UsageError(f"The backend of {stack} has no way into a live sandbox. {instead}")
    if is_session := _has_terminal() and not command:
        place = "sandbox" if "isolated" in deployed.plan.sandbox.guarantees else "account (NO sandbox)"
        _say(f"You are in the {place} of {stack}. Leave with `exit`.")
    status = _hand_over(site, [*way_in, *(command or ["bash"])], raw=raw)
    if is_session:
        _say(f"\nYou have left {stack}.")
    raise typer.Exit(status)


def hermes(
    stack: StackName,
    arguments: Annotated[list[str], typer.Argument(metavar="-- ARGUMENTS...", help="Such as `cron list`.")],
    raw: _Raw = False,
) -> NoReturn:
    """Run one of Hermes's own commands as the stack's account, for pairing, jobs or a login."""
    deployed = deployed_stack(stack)
    if deployed.context.stack.dedicated and arguments[:2] in (["config", "set"], ["config", "edit"]):
        raise UsageError(
            f"Hermes cannot change the settings of {stack}. Write them under `hermes:settings` in the stack "
            f"file, and run `hermes-stacks up {stack}`."
        )
    raise typer.Exit(_hand_over(deployed.entrance(), ["hermes", *arguments], raw=raw))
