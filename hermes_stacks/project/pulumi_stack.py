"""One stack as the Pulumi command line sees it. Automation API needs four launches for what takes one."""

import json
import secrets
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.project import Project
from hermes_stacks.project.quoting import quote_values_at_risk
from hermes_stacks.project.state import State, private_folder, users_environment, users_own
from hermes_stacks.project.toolchain import keep_to_pip, python_variables
from hermes_stacks.project.yaml_file import read_yaml

_KEYS = {"encryptionsalt", "encryptedkey"}
_READ_THE_FILE = ("destroy", "refresh")  # of the commands that work without one


def unanswered(command: str) -> StackError:
    return StackError(
        f"`pulumi {command}` ended without a whole answer, so its result is not known. Check that "
        f"{tempfile.gettempdir()} has room and that the `pulumi` on PATH can write there, then try again."
    )


@dataclass(frozen=True)
class PulumiStack:
    project: Project
    name: str

    @property
    def key_file(self) -> Path:
        return self.project.root / ".keys" / f"{self.name}.key"

    @cached_property
    def _file(self) -> dict[str, Any]:
        """Where it is gone, the state says how the stack was encrypted."""
        if not (path := self.project.stack_path(self.name)).exists():
            return self._state.deployment(self.name).encryption
        return read_yaml(path, str(path.relative_to(self.project.root)))

    @cached_property
    def _stand_in(self) -> IO[str]:
        """For a stack file that is gone, in whose place the engine would write one with a new salt."""
        file = tempfile.NamedTemporaryFile("w", suffix=".yaml")  # noqa: SIM115  # lasts as long as this object
        print(json.dumps(self._file), file=file, flush=True)
        return file

    @cached_property
    def _state(self) -> State:
        return State(self.project.root)

    @property
    def _is_encrypted_by_pulumi_cloud(self) -> bool:
        chosen = {"secretsprovider", "encryptionsalt"}.intersection(self._file)
        return not chosen and (self._state.chosen_backend or "").startswith(("http://", "https://"))

    def key_variables(self, *, make: bool = True) -> dict[str, str]:
        """Makes the stack's own key, unless the user has chosen how to encrypt."""
        chosen = any(map(users_own, ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")))
        has_provider = self._file.get("secretsprovider", "passphrase") != "passphrase"
        if chosen or has_provider or self._is_encrypted_by_pulumi_cloud:
            return {}
        if not self.key_file.exists():
            if "encryptionsalt" in self._file:
                raise UsageError(
                    f"{self.name} was encrypted with a key that is not here. Copy it to {self.key_file}, "
                    "or set PULUMI_CONFIG_PASSPHRASE."
                )
            if not make:
                return {}
            private_folder(self.key_file.parent)
            self.key_file.touch(mode=0o600, exist_ok=False)
            self.key_file.write_text(secrets.token_urlsafe(32) + "\n")
        return {"PULUMI_CONFIG_PASSPHRASE_FILE": str(self.key_file)}

    @cached_property
    def variables(self) -> dict[str, str]:
        """What plain `pulumi` needs beyond the user's own environment."""
        keep_to_pip(self.project.root)
        return python_variables() | self.key_variables() | self._state.variables

    def start(
        self, *arguments: str, variables: Mapping[str, str] | None = None, **popen: Any
    ) -> subprocess.Popen[str]:
        environment = {**users_environment(), **self.variables, **(variables or {})}
        command = ["pulumi", *arguments, f"--stack={self.name}"]
        if not (path := self.project.stack_path(self.name)).exists():
            command += [f"--config-file={self._stand_in.name}"] if arguments[0] in _READ_THE_FILE else []
        elif arguments[:2] in (("config", "set"), ("config", "rm")) or not _KEYS.intersection(self._file):
            quote_values_at_risk(path)  # the engine is about to save it
        return subprocess.Popen(command, cwd=self.project.root, env=environment, text=True, **popen)

    def run(self, *arguments: str, stdin: str = "") -> str:
        pipe = subprocess.PIPE
        process = self.start(*arguments, "--non-interactive", stdin=pipe, stdout=pipe, stderr=pipe)
        output, failure = process.communicate(stdin)
        if process.returncode:
            message = self.explain(failure.strip().removeprefix("error: "))
            raise StackError(message or f"`pulumi {arguments[0]}` was stopped. Run the command again.")
        return output

    def _run_unless(self, harmless: list[str], *arguments: str) -> None:
        try:
            self.run(*arguments)
        except StackError as error:
            if not any(words in str(error) for words in harmless):
                raise

    def recovery(self, operation: str) -> str:
        """Only someone who was running `up` is led into one."""
        return f"hermes-stacks recover {self.name}{' --up' if operation == 'up' else ''}"

    def explain(self, failure: str, operation: str = "") -> str:
        """Adds the way out to those of the engine's errors that lack one."""
        if "currently locked" in failure or "update is currently in progress" in failure:
            return f"{failure}\nIf that run has ended, recover with: {self.recovery(operation)}"
        if "incorrect passphrase" in failure:
            source = self.variables.get("PULUMI_CONFIG_PASSPHRASE_FILE", "PULUMI_CONFIG_PASSPHRASE")
            return f"The passphrase from {source} is not the one that {self.name} was encrypted with."
        return failure

    def _answer(self, *arguments: str, key: str | None = None) -> Any:
        """The JSON object that the command prints, or one `key` of it."""
        try:
            answer = {**json.loads(self.run(*arguments))}
            return answer[key] if key else answer
        except (ValueError, TypeError, KeyError):
            raise unanswered(" ".join(arguments[:2])) from None

    def _query(self, *arguments: str, key: str | None = None) -> dict[str, Any] | None:
        """None for a stack that the engine has never seen."""
        try:
            return dict(self._answer("stack", *arguments, key=key) or {})
        except StackError as error:
            if "no stack named" in str(error):
                return None
            raise

    def create_if_missing(self) -> None:
        if self._query("export", key="deployment") is None:
            self._create()

    def _create(self) -> None:
        """Leaves the selected stack alone: every shell shares it."""
        # Unless it is told the file's provider, `init` puts the backend's own in its place and drops the key.
        provider = self._file.get("secretsprovider") or ("encryptionsalt" in self._file and "passphrase")
        self._run_unless(
            ["already exists"], "stack", "init", "--no-select", f"--secrets-provider={provider or 'default'}"
        )

    def select(self) -> None:
        self.create_if_missing()
        self.run("stack", "select")

    def unlock(self) -> None:
        """Pulumi Cloud takes it for an error when there is nothing to cancel."""
        self._run_unless(["has never been updated", "has already completed"], "cancel", "--yes")

    def secrets(self) -> dict[str, str]:
        self.create_if_missing()
        return dict(json.loads(self._answer("config", "get", "hermes:secrets", "--json", key="value")))

    def set_secret(self, name: str, value: str) -> None:
        command = ("config", "set", "--secret", "--path", f"hermes:secrets.{name}")
        try:
            self.run(*command, stdin=value)
        except StackError as error:
            if "no stack named" not in str(error):
                raise
            self._create()
            self.run(*command, stdin=value)

    def remove_secret(self, name: str) -> None:
        if name not in (self._file.get("config", {}).get("hermes:secrets") or {}):
            raise UsageError(f"{self.name} has no secret of that name.")
        self.create_if_missing()
        self.run("config", "rm", "--path", f"hermes:secrets.{name}")

    def outputs(self) -> dict[str, Any]:
        return self._query("output", "--json") or {}

    def has_resources(self) -> bool:
        return bool((self._query("export", key="deployment") or {}).get("resources"))
