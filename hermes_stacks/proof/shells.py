"""testinfra hosts over our own connections."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.proof.hermes_tools import HermesTools

_STARTED = "hermes-stacks-started"
_Run = Callable[[str], connection.Finished]


class _Backend(BaseBackend):  # type: ignore[misc]
    NAME = "hermes-stacks"

    def __init__(self, name: str, run: _Run) -> None:
        super().__init__(name)
        self._run = run

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        command = self.get_command(command, *args)
        result = self._run(command)
        return self.result(result.status, command.encode(), result.stdout, result.stderr)


def _host(name: str, run: _Run) -> Host:
    backend = _Backend(name, run)
    backend.set_host(host := Host(backend))
    return host


def lasting_shell(site: StackHost, way_in: Sequence[str] = ()) -> Host:
    """Returns a shell that runs the wrapper command `way_in` once for a series of commands.

    The wrapper takes much longer than most commands do.
    """
    return _host(str(site.host), partial(site.shell, way_in))


def shell_on(site: StackHost, wrap: Callable[[Sequence[str]], list[str]]) -> Host:
    """Returns a shell that wraps each command anew, and so sees any change to the wrapper."""

    def run(command: str) -> connection.Finished:
        wrapped = wrap(["sh", "-c", f"cd /; PATH=$PATH:/usr/sbin:/sbin\n{command}"])
        if site.host.is_local:
            return connection.run(site.host, wrapped)
        from hermes_stacks.hosts.fabric_session import result_of  # Fabric is slow to import

        return result_of(site.host, shlex.join(wrapped))

    return _host(str(site.host), run)


def shell_through_hermes(tools: HermesTools) -> Host:
    """Returns a shell that runs commands with Hermes's terminal tool.

    Hermes joins both output streams, so all output is in `stdout`.
    """

    def run(command: str) -> connection.Finished:
        answer = tools.run(shlex.join(["bash", "-c", command]), past_approvals=True)
        if answer.get("error") and answer.get("exit_code") in (None, -1):
            raise StackError(f"Hermes ran no command: {str(answer['error']).strip()[:400]}")
        return connection.Finished(answer["exit_code"], answer["output"], "")

    return _host("sandbox", run)


def shell_without_hermes(site: StackHost, guard: Sequence[str]) -> Host:
    def run(command: str) -> connection.Finished:
        script = f"echo {_STARTED}\n{command}"
        result = connection.run(site.host, site.entered([*guard, "bash"]), script.encode())
        _, started, output = result.stdout.partition(f"{_STARTED}\n")
        if not started:
            raise StackError(f"The sandbox did not start: {result.stderr.strip()[-400:]}")
        return connection.Finished(result.status, (output + result.stderr).strip(), "")

    return _host("sandbox", run)
