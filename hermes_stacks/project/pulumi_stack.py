"""One stack as the Pulumi command line sees it. Automation API needs four launches for what takes one.

The engine saves a stack file by writing every value again, so that `4.0` becomes `4`. It is therefore given a
draft to write to, and we copy the lines that it made into the real file.
"""

import json
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import yaml

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.project import Project
from hermes_stacks.project.state import State, private_folder, users_environment, users_own
from hermes_stacks.project.toolchain import keep_to_pip, python_variables
from hermes_stacks.project.yaml_edit import edited, rewrite, sole_editor
from hermes_stacks.project.yaml_file import read_yaml
from hermes_stacks.trees import MISSING, KeyPath, leaves, lookup

_KEY_LINES = ("secretsprovider", "encryptedkey", "encryptionsalt")
_SECRETS = ("config", "hermes:secrets")
_USE_THE_KEY = ("up", "preview", "destroy", "refresh")
_READ_THE_FILE = ("destroy", "refresh")  # of the commands that work without one


def unanswered(command: str) -> StackError:
    return StackError(
        f"`pulumi {command}` ended without a whole answer, so its result is not known. Check that "
        f"{tempfile.gettempdir()} has room and that the `pulumi` on PATH can write there, then try again."
    )


def _key_lines_of(file: Mapping[str, Any]) -> dict[str, Any]:
    return {name: file[name] for name in _KEY_LINES if file.get(name)}


@dataclass
class PulumiStack:
    project: Project
    name: str

    @property
    def key_file(self) -> Path:
        return self.project.root / ".keys" / f"{self.name}.key"

    @property
    def _path(self) -> Path:
        return self.project.stack_path(self.name)

    @property
    def _shown_as(self) -> str:
        return str(self._path.relative_to(self.project.root))

    @cached_property
    def _key_lines(self) -> dict[str, Any]:
        """The stack file's entries that say how it is encrypted. If it is gone, they come from the state."""
        if not self._path.exists():
            return self._state.deployment(self.name).encryption
        return _key_lines_of(read_yaml(self._path, self._shown_as))

    @cached_property
    def _stand_in(self) -> IO[str]:
        """A temporary stack file with only the encryption entries, for a stack whose file is gone.

        The engine would otherwise write one with a new salt in its place.
        """
        file = tempfile.NamedTemporaryFile("w", suffix=".yaml")  # noqa: SIM115  # lasts as long as this object
        print(json.dumps(self._key_lines), file=file, flush=True)
        return file

    @cached_property
    def _state(self) -> State:
        return State(self.project.root)

    @property
    def _is_encrypted_by_pulumi_cloud(self) -> bool:
        chosen = {"secretsprovider", "encryptionsalt"}.intersection(self._key_lines)
        return not chosen and (self._state.chosen_backend or "").startswith(("http://", "https://"))

    @property
    def _has_its_key(self) -> bool:
        """Whether the file has exactly the encryption entries that the engine would save in it."""
        if self._key_lines.get("secretsprovider", "passphrase") != "passphrase":
            return self._key_lines.keys() == {"secretsprovider", "encryptedkey"}
        return self._key_lines.keys() == (set() if self._is_encrypted_by_pulumi_cloud else {"encryptionsalt"})

    def key_variables(self, *, make: bool = True) -> dict[str, str]:
        """Returns the variable that points Pulumi at the stack's own key file.

        With `make`, creates a missing key. Returns no variable if the user has chosen how to encrypt.
        """
        chosen = any(map(users_own, ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")))
        has_provider = self._key_lines.get("secretsprovider", "passphrase") != "passphrase"
        if chosen or has_provider or self._is_encrypted_by_pulumi_cloud:
            return {}
        if not self.key_file.exists():
            if "encryptionsalt" in self._key_lines:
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
        """The environment variables that plain `pulumi` needs beyond the user's own."""
        keep_to_pip(self.project.root)
        return python_variables() | self.key_variables() | self._state.variables

    def start(
        self, *arguments: str, variables: Mapping[str, str] | None = None, **popen: Any
    ) -> subprocess.Popen[str]:
        environment = {**users_environment(), **self.variables, **(variables or {})}
        command = ["pulumi", *arguments, f"--stack={self.name}"]
        if not self._path.exists():
            command += [f"--config-file={self._stand_in.name}"] if arguments[0] in _READ_THE_FILE else []
        elif arguments[0] in _USE_THE_KEY:
            self._add_key()
        return subprocess.Popen(command, env=environment, text=True, **{"cwd": self.project.root, **popen})

    def run(self, *arguments: str, stdin: str = "", **options: Any) -> str:
        pipe = subprocess.PIPE
        process = self.start(*arguments, "--non-interactive", stdin=pipe, stdout=pipe, stderr=pipe, **options)
        output, failure = process.communicate(stdin)
        if process.returncode:
            message = self.explain(failure.strip().removeprefix("error: "))
            raise StackError(message or f"`pulumi {arguments[0]}` was stopped. Run the command again.")
        return output

    def _run_unless(self, harmless: list[str], *arguments: str, **options: Any) -> None:
        try:
            self.run(*arguments, **options)
        except StackError as error:
            if not any(words in str(error) for words in harmless):
                raise

    def recovery(self, operation: str) -> str:
        """Returns the command that recovers from an interrupted operation.

        It has `--up` only if that was an `up`, so that nobody else is led into one.
        """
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
        """Runs a command, and returns the JSON object that it prints, or one `key` of it."""
        try:
            answer = {**json.loads(self.run(*arguments))}
            return answer[key] if key else answer
        except (ValueError, TypeError, KeyError):
            raise unanswered(" ".join(arguments[:2])) from None

    def _query(self, *arguments: str, key: str | None = None) -> dict[str, Any] | None:
        """Returns the JSON of a `pulumi stack` command, or None for a stack unknown to the engine."""
        try:
            return dict(self._answer("stack", *arguments, key=key) or {})
        except StackError as error:
            if "no stack named" in str(error):
                return None
            raise

    def _edit(self, changes: Mapping[KeyPath, str | None]) -> None:
        with sole_editor(self._path):
            if _key_lines_of(read_yaml(self._path, self._shown_as)) != self._key_lines:
                raise StackError(f"Something else has just changed {self.name}'s key. Run the command again.")
            rewrite(self._path, edited(self._path.read_bytes().decode(), changes, self._shown_as))
        del self._key_lines

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Lends the engine a stack file with only the key. If all goes well, copies back what it changed."""
        with tempfile.TemporaryDirectory(prefix="hermes-stacks-draft-") as folder:
            draft = Path(folder, self._path.name)
            draft.write_text(yaml.safe_dump(self._key_lines) if self._key_lines else "")
            yield draft
            saved = read_yaml(draft, draft.name) if draft.exists() else {}
        keys = _key_lines_of(saved)
        changes: dict[KeyPath, Any] = {
            (name,): keys.get(name) for name in _KEY_LINES if keys.get(name) != self._key_lines.get(name)
        }
        made = ((path, value) for path, value in leaves(saved) if path[:2] == _SECRETS)
        if (changes := changes | dict(made)) and self._path.exists():
            self._edit(changes)

    def _variables_elsewhere(self) -> dict[str, str]:
        """Returns the variables that let the engine find the state and passphrase from another folder."""
        environment, root = users_environment() | self.variables, self.project.root
        found = {}
        if url := self._state.chosen_backend:
            found["PULUMI_BACKEND_URL"] = re.sub("^file://(?![/~])", lambda _: f"file://{root}/", url)
        if file := environment.get("PULUMI_CONFIG_PASSPHRASE_FILE"):
            found["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(root / file)
        return found

    def _create(self, draft: Path) -> None:
        """Makes the stack in the state. Leaves the selected stack alone: every shell shares it."""
        # Unless it is told the file's provider, `init` puts the backend's own in its place and drops the key.
        lines = self._key_lines
        provider = lines.get("secretsprovider") or ("passphrase" if "encryptionsalt" in lines else "default")
        elsewhere: dict[str, Any] = {}
        if self._path.exists() and not self._has_its_key:  # `init` takes no --config-file
            draft.with_name("Pulumi.yaml").write_text(
                f"name: {json.dumps(self.project.name)}\nruntime: python\n"
            )
            elsewhere = {"cwd": draft.parent, "variables": self._variables_elsewhere()}
        command = ("stack", "init", "--no-select", f"--secrets-provider={provider}")
        self._run_unless(["already exists"], *command, **elsewhere)

    def _encrypt(self, key: str, value: str) -> None:
        with self._draft() as draft:
            command = ("config", "set", "--secret", "--path", key, f"--config-file={draft}")
            try:
                self.run(*command, stdin=value)
            except StackError as error:
                if "no stack named" not in str(error):
                    raise
                self._create(draft)
                self.run(*command, stdin=value)

    def _add_key(self) -> None:
        """Has the engine make the key now, which it would otherwise save in the real file."""
        if not self._has_its_key:
            self._encrypt("draft:unused", "unused")

    def create_if_missing(self) -> None:
        if self._query("export", key="deployment") is None:
            with self._draft() as draft:
                self._create(draft)
        if self._path.exists():
            self._add_key()

    def select(self) -> None:
        self.create_if_missing()
        self.run("stack", "select")

    def unlock(self) -> None:
        """Releases the stack's lock with `pulumi cancel`.

        Ignores the error that Pulumi Cloud gives when there is nothing to cancel.
        """
        self._run_unless(["has never been updated", "has already completed"], "cancel", "--yes")

    def secrets(self) -> dict[str, str]:
        self.create_if_missing()
        return dict(json.loads(self._answer("config", "get", "hermes:secrets", "--json", key="value")))

    def set_secret(self, name: str, value: str) -> None:
        self._encrypt(f"hermes:secrets.{name}", value)

    def remove_secret(self, name: str) -> None:
        if lookup(read_yaml(self._path, self._shown_as), (*_SECRETS, name)) is MISSING:
            raise UsageError(f"{self.name} has no secret of that name.")
        self._edit({(*_SECRETS, name): None})

    def outputs(self) -> dict[str, Any]:
        return self._query("output", "--json") or {}

    def has_resources(self) -> bool:
        return bool((self._query("export", key="deployment") or {}).get("resources"))
