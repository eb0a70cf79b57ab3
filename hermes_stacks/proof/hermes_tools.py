"""Hermes's terminal, file and code tools on a stack's host.

The other end is host_agent/in_hermes/driver.py.
"""

import json
import secrets
from types import TracebackType
from typing import Any, Self

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import Tree


class HermesTools:
    def __init__(self, subject: Subject, task: str | None = None) -> None:
        self.task = task or f"verify-{secrets.token_hex(4)}"
        self._subject = subject
        python = subject.site.entered([subject.hermes["python"], "-I"])
        self._process = subject.site.start(python, "host_agent.in_hermes.driver")

    def __enter__(self) -> Self:
        plan = self._subject.plan
        start = {
            "task": self.task,
            "version": self._subject.hermes["version"],
            "source": self._subject.hermes["source"],
            "discard": plan.sandbox.discard,
            "variables": plan.sandbox.throwaway_variables,
        }
        try:
            self.settings: Tree = self._ask("settings", start)
        except BaseException:
            connection.finish(self._process)
            raise
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        connection.finish(self._process)

    def _ask(self, method: str, *arguments: Any) -> Tree:
        try:
            self._process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            self._process.stdin.flush()
        except OSError:
            pass  # the reason is on stderr
        for line in iter(self._process.stdout.readline, b""):
            if line.startswith(b'{"result"'):
                return dict(json.loads(line)["result"])
            if line.startswith(b'{"error"'):
                raise StackError(f"Hermes failed: {json.loads(line)['error']}")
        reason = self._process.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise StackError(f"Hermes ended without an answer. {reason}")

    def run(self, command: str, *, past_approvals: bool = False) -> Tree:
        """Runs a command with the terminal tool, and returns its `output`, `exit_code` and `error`."""
        return self._ask("run", command, past_approvals)

    def read_file(self, path: str) -> Tree:
        """Reads a file with the file tool, and returns its `content` or an `error`."""
        return self._ask("read_file", path)

    def write_file(self, path: str, content: str) -> Tree:
        return self._ask("write_file", path, content)

    def run_code(self, code: str) -> Tree:
        """Runs code with the code tool, and returns its `status` and `output`."""
        return self._ask("run_code", code)

    def ask_model(self) -> Tree:
        """Tries the key at the model's endpoint.

        Returns a `verdict` on the key, its `reason`, and perhaps the `provider` and `endpoint`.
        """
        return self._ask("ask_model", list(self._subject.plan.secret_env))

    def ability(self, name: str, *arguments: Any) -> Tree:
        """Calls the method `name` of host_agent/in_hermes/abilities.py, and returns its result."""
        return self._ask("ability", name, *arguments)

    def environment(self) -> Tree:
        """Returns the `kind` of sandbox that answered, and its `provider_id` in a cloud."""
        return self._ask("environment")
