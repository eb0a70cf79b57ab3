"""The commands that show you a stack's dashboard or desktop, through the SSH connection."""

import socket
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD, DASHBOARD_USER, dashboard_socket
from hermes_stacks.host_agent.update import running
from hermes_stacks.hosts import connection, forwarding, vnc

_Port = Annotated[
    int,
    typer.Option(min=0, max=65535, help="The port on this machine. Default: a free one.", show_default=False),
]
_SCREEN_SOCKET = "/tmp/hermes-bot-desktop/*/rfb.sock"


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"Port {port} of this machine cannot be used ({error.strerror}). Choose another."
        ) from None


def _serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    def reporting(client: socket.socket) -> None:
        try:
            handle(client)
        except StackError as error:
            print(terminal.plain(str(error)), file=sys.stderr)

    print("Leave this running, and end it with Ctrl-C.", flush=True)
    forwarding.serve(listener, reporting)


def dashboard(stack: StackName, port: _Port = 0) -> None:
    """Open Hermes's dashboard on a port of this machine."""
    deployed = deployed_stack(stack)
    site = deployed.entrance()
    if not deployed.plan.stack.dashboard:
        raise UsageError(
            f"{stack} has no dashboard. Add `hermes:dashboard: {{}}`, and run `hermes-stacks up {stack}`."
        )
    if site.call(running.is_paused, site.policy):
        raise StackError(f"{stack} is paused. Run `hermes-stacks resume {stack}`.")

    def handle(client: socket.socket) -> None:
        with forwarding.opened(
            site.host, site.as_admin(forwarding.relay_to(dashboard_socket(site.policy)))
        ) as far:
            forwarding.join(client, far)
        if far.wait():
            raise StackError(f"The dashboard of {stack} did not answer. Run `hermes-stacks status {stack}`.")

    with _listen(port) as listener:
        print(f"The dashboard of {stack} is at http://127.0.0.1:{listener.getsockname()[1]}/")
        print(f"Log in as {DASHBOARD_USER}. For the password, run:")
        print(terminal.pasteable(f"  hermes-stacks secret get {stack} {DASHBOARD_PASSWORD}"))
        _serve(listener, handle)


def screen(stack: StackName, port: _Port = 0) -> None:
    """Show the agent's desktop to a VNC viewer on this machine."""
    deployed = deployed_stack(stack)
    site, password = deployed.entrance(), vnc.new_password()
    if not deployed.plan.stack.agent.screen:
        raise UsageError(
            f"{stack} has no desktop. Set `agent.screen: true`, and run `hermes-stacks up {stack}`."
        )
    relay = site.entered([*deployed.plan.sandbox.shell, *forwarding.relay_to(_SCREEN_SOCKET)])

    def handle(viewer: socket.socket) -> None:
        if vnc.admits(viewer, password):
            with forwarding.opened(site.host, relay) as far:
                vnc.greet(far)
                forwarding.join(viewer, far)

    with _listen(port) as listener:
        started = connection.run(site.host, site.entered(["hermes", "computer-use", "screen", "start"]))
        if started.status:
            said = (started.stdout.strip() or started.stderr.strip())[-400:]
            raise StackError(printable(f"The desktop of {stack} did not start: {said}"))
        print(f"The desktop of {stack} is at vnc://127.0.0.1:{listener.getsockname()[1]}")
        print(f"Its password, for as long as this runs, is {password}")
        _serve(listener, handle)
