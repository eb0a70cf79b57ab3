"""The commands, and how errors end them."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from hermes_stacks.cli import (
    backups,
    chat,
    denied,
    deploy,
    destroy,
    handmade,
    history,
    offline,
    purge,
    setup,
    terminal,
    verify,
)
from hermes_stacks.errors import StackError

app = typer.Typer(
    help="Prepare, configure and prove sandboxes for Hermes Agent.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
)
secret = typer.Typer(help="Manage a stack's encrypted secrets.", no_args_is_help=True)
secret.command("set")(setup.set_secret)
secret.command("remove")(setup.remove_secret)
app.add_typer(secret, name="secret")
app.command("list")(offline.list_stacks)
app.command("import")(handmade.import_stack)
app.command()(handmade.audit)
for command in (
    *(setup.init, setup.new, setup.env, offline.check, offline.show, offline.render, offline.schema),
    *(deploy.preview, deploy.up, deploy.drift, destroy.destroy, destroy.recover),
    *(history.history, history.rollback),
    *(chat.chat, verify.verify, verify.run, denied.denied),
    *(backups.backup, backups.backups, backups.restore, purge.purge),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"hermes-stacks {version('hermes-stacks')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="hermes-stacks")
    except StackError as error:
        print(terminal.pasteable(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"{error.filename or 'hermes-stacks'}: {error.strerror or error}", file=sys.stderr)
        sys.exit(1)
