"""Gives Hermes the terminal backend `bubblewrap`. It runs in Hermes's own process.

The stack's guard decides what a sandbox is. This only hands commands to the sandbox's first process, whose
protocol is described in hermes_stacks/host_agent/sandbox/bwrap_init.py.
"""

import json
import os
import select
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

from tools.environments.base import BaseEnvironment

NAME = "bubblewrap"
_KILLED = 137


def _guard() -> str:
    return os.environ.get("HERMES_STACKS_BUBBLEWRAP", "")


def _is_available() -> bool:
    return os.access(_guard(), os.X_OK)


class Command:
    """As much of Popen as Hermes uses. It has no `pid`: Hermes would signal that number on the host."""

    def __init__(self, sandbox: socket.socket, arguments: list[str], stdin: str) -> None:
        self.returncode: int | None = None
        self._lock = threading.Lock()
        self._line, far_line = socket.socketpair()
        output, far_output = os.pipe()
        self.stdout = os.fdopen(output, encoding="utf-8", errors="replace")
        with far_line, open(far_output, "wb"), tempfile.TemporaryFile() as given:
            given.write(stdin.encode("utf-8", "surrogateescape"))
            given.seek(0)
            request = json.dumps(arguments, ensure_ascii=False).encode("utf-8", "surrogatepass")
            socket.send_fds(sandbox, [request], [given.fileno(), far_output, far_line.fileno()])

    def wait(self, timeout: float | None = None) -> int | None:
        ready = select.poll()
        ready.register(self._line, select.POLLIN)
        if ready.poll(None if timeout is None else timeout * 1000):
            with self._lock:
                if self.returncode is None:
                    status = self._line.recv(8)
                    self.returncode = int(status) if status.isdigit() else _KILLED
        return self.returncode

    def poll(self) -> int | None:
        return self.wait(0)

    def kill(self) -> None:
        self._line.shutdown(socket.SHUT_WR)

    def __del__(self) -> None:
        self._line.close()


class BubblewrapEnvironment(BaseEnvironment):  # type: ignore[misc]
    _persistent = True  # or Hermes would end the sandbox, and its background processes, after each turn

    def __init__(self, cwd: str, timeout: int) -> None:
        self._starting = threading.RLock()
        self._sandbox: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        super().__init__(cwd=cwd, timeout=timeout)
        self._connection()  # init_session would swallow the reason for a failure
        self.init_session()

    def _connection(self) -> socket.socket:
        """Asks the sandbox whether it is still good, and starts another if it has ended."""
        with self._starting:
            if self._sandbox:
                with suppress(OSError):
                    self._sandbox[1].send(b"?")
                    if self._sandbox[1].recv(8) == b"ready":
                        return self._sandbox[1]
            self.cleanup()
            self._sandbox = _start_sandbox()
            return self._sandbox[1]

    def _run_bash(
        self, cmd_string: str, *, login: bool = False, timeout: int = 120, stdin_data: str | None = None
    ) -> Command:
        return Command(self._connection(), ["bash", "-lc" if login else "-c", cmd_string], stdin_data or "")

    def _prepare_command(self, command: str) -> tuple[str, None]:
        """sudo cannot work in the sandbox, and Hermes would send the user's password there."""
        return command, None

    def cleanup(self) -> None:
        with self._starting:
            if self._sandbox:
                process, connection = self._sandbox
                self._sandbox = None
                connection.close()
                process.wait(10)


def _start_sandbox() -> tuple[subprocess.Popen[bytes], socket.socket]:
    connection, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with tempfile.TemporaryFile() as errors:
        with far_end:
            process = subprocess.Popen(
                [_guard()], stdin=far_end.fileno(), stdout=errors, stderr=errors, start_new_session=True
            )
        if connection.recv(8) != b"ready":
            connection.close()
            process.wait()
            errors.seek(0)
            raise RuntimeError(f"The sandbox did not start: {errors.read().decode(errors='replace').strip()}")
    return process, connection


def _provider() -> Any:
    from agent.terminal_env_provider import TerminalEnvironmentProvider

    class Provider(TerminalEnvironmentProvider):  # type: ignore[misc]
        name = NAME
        is_container = False  # so paths are the host's, and approvals stay on

        def is_available(self) -> bool:
            return _is_available()

        def create_environment(self, *, cwd: str, timeout: int, **_: Any) -> BubblewrapEnvironment:
            return BubblewrapEnvironment(cwd, timeout)

    return Provider()


def _add_backend_by_hand() -> None:
    """Before Hermes had providers, its backends were a fixed list."""
    terminal: Any = import_module("tools.terminal_tool")
    create, is_ready = terminal._create_environment, terminal.check_terminal_requirements

    def create_environment(
        env_type: str, image: str, cwd: str, timeout: int, *more: Any, **named: Any
    ) -> Any:
        if env_type == NAME:
            return BubblewrapEnvironment(cwd, timeout)
        return create(env_type, image, cwd, timeout, *more, **named)

    def check_requirements() -> bool:
        return _is_available() if terminal._get_env_config()["env_type"] == NAME else bool(is_ready())

    terminal._create_environment, terminal.check_terminal_requirements = (
        create_environment,
        check_requirements,
    )
    terminal.registry.get_entry("terminal").check_fn = check_requirements


def register(context: Any) -> None:
    if hasattr(context, "register_terminal_environment_provider"):
        context.register_terminal_environment_provider(_provider())
    else:
        _add_backend_by_hand()
