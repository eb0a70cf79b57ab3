"""The commands, and how errors end them."""

import io
import os
import sys
import tempfile
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hermes_stacks import log
from hermes_stacks.cli import (
    activity,
    adopt,
    alerts,
    backups,
    chat,
    denied,
    deploy,
    destroy,
    export,
    history,
    logs,
    move,
    offline,
    purge,
    secrets,
    service,
    setup,
    shell,
    status,
    terminal,
    usage,
    verify,
    views,
)
from hermes_stacks.errors import StackError

_BY_JOB = {
    "Describe stacks": "init new secret check list show",
    "Bring a Hermes that was set up by hand": "audit import",
    "Change hosts": "preview up history rollback move destroy purge recover",
    "Watch the agents": "status alerts logs usage activity dashboard screen",
    "Run the agents": "chat shell hermes restart pause resume",
    "Test the sandboxes": "verify drift run denied",
    "Back up": "backup backups restore export",
    "Work with other tools": "env render schema",
}


class _GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in _BY_JOB.items():
            with formatter.section(job):
                helps = {name: self.commands[name].get_short_help_str(200) for name in names.split()}
                formatter.write_dl([(name.ljust(width), text) for name, text in helps.items()])


app = typer.Typer(
    cls=_GroupedCommands,
    help="Prepare, configure and prove sandboxes for Hermes Agent.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
)
secret = typer.Typer(help="Set, generate, list, get or remove encrypted secrets.", no_args_is_help=True)
secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    secrets.set_secret
)
secret.command("list")(secrets.list_secrets)
for action in (secrets.generate, secrets.get, secrets.remove):
    secret.command()(action)
app.add_typer(secret, name="secret")
app.command("list")(offline.list_stacks)
app.command("import")(adopt.import_stack)
app.command()(adopt.audit)
for command in (
    *(setup.init, setup.new, setup.env, offline.check, offline.show, offline.render, offline.schema),
    *(deploy.preview, deploy.up, deploy.drift, destroy.destroy, destroy.recover),
    *(history.history, history.rollback),
    *(status.status, logs.logs, usage.usage, activity.activity, shell.shell, shell.hermes),
    *(service.restart, service.pause, service.resume),
    *(views.dashboard, views.screen),
    *(chat.chat, verify.verify, verify.run, denied.denied),
    *(backups.backup, backups.backups, backups.restore, purge.purge),
    *(alerts.alerts, move.move, export.export),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"hermes-stacks {version('hermes-stacks')}")
        raise typer.Exit


def _show_log_at_the_end(context: typer.Context) -> None:
    file = context.with_resource(tempfile.NamedTemporaryFile("r", encoding="utf-8"))  # noqa: SIM115
    os.environ[log.VARIABLE] = file.name
    context.call_on_close(lambda: sys.stderr.writelines(file))


@app.callback()
def _options(
    context: typer.Context,
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="At the end, list what was done on hosts, and where it failed.")
    ] = False,
) -> None:
    if verbose:
        _show_log_at_the_end(context)


def _allow_any_text() -> None:
    """Restarts Python in UTF-8 mode in an ASCII locale, and escapes what standard output cannot encode.

    Otherwise Python could neither print an accent nor open a path that has one.
    """
    if sys.getfilesystemencoding() == "ascii":
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    _allow_any_text()
    try:
        app(prog_name="hermes-stacks")
    except StackError as error:
        print(terminal.pasteable(terminal.plain(str(error))), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"{error.filename or 'hermes-stacks'}: {error.strerror or error}", file=sys.stderr)
        sys.exit(1)
