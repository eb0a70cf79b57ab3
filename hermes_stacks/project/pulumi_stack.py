"""One stack as the Pulumi command line sees it. Automation API needs four launches for what takes one."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.engine import own_engine
from hermes_stacks.project.project import Project
from hermes_stacks.project.quoting import quote_values_at_risk
from hermes_stacks.project.yaml_file import read_yaml

EXPORTED = "HERMES_STACKS_"  # before a variable's name, holds the value that `env` gave it
_KEYS = {"encryptionsalt", "encryptedkey"}


def _users_own(name: str) -> bool:
    """What `hermes-stacks env` exported is for one stack of one project, and no choice of the user's."""
    return name in os.environ and os.environ[name] != os.environ.get(f"{EXPORTED}{name}")


def _private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    (path / ".gitignore").write_text("*\n")
    return path


@dataclass(frozen=True)
class PulumiStack:
    project: Project
    name: str

    @property
    def key_file(self) -> Path:
        return self.project.root / ".keys" / f"{self.name}.key"

    @cached_property
    def _file(self) -> dict[str, Any]:
        path = self.project.stack_path(self.name)
        return read_yaml(path, str(path.relative_to(self.project.root)))

    def key_variables(self) -> dict[str, str]:
        """Makes the stack's own key, unless the user has chosen how to encrypt."""
        chosen = any(map(_users_own, ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")))
        if chosen or self._file.get("secretsprovider", "passphrase") != "passphrase":
            return {}
        if not self.key_file.exists():
            if "encryptionsalt" in self._file:
                raise UsageError(
                    f"{self.name} was encrypted with a key that is not here. Copy it to {self.key_file}, "
                    "or set PULUMI_CONFIG_PASSPHRASE."
                )
            _private_folder(self.key_file.parent)
            self.key_file.touch(mode=0o600, exist_ok=False)
            self.key_file.write_text(secrets.token_urlsafe(32) + "\n")
        return {"PULUMI_CONFIG_PASSPHRASE_FILE": str(self.key_file)}

    @cached_property
    def variables(self) -> dict[str, str]:
        """What plain `pulumi` needs beyond the user's own environment."""
        root = self.project.root
        variables = {"PULUMI_PYTHON_CMD": sys.executable, "PULUMI_SKIP_UPDATE_CHECK": "true"}
        variables |= self.key_variables()
        if not _users_own("PULUMI_BACKEND_URL") and "backend" not in read_yaml(root / "Pulumi.yaml", ""):
            variables["PULUMI_BACKEND_URL"] = f"file://{_private_folder(root / '.state')}"
        if not shutil.which("pulumi"):
            variables["PATH"] = os.pathsep.join([os.environ.get("PATH", ""), str(own_engine(root).parent)])
        return variables

    def start(
        self, *arguments: str, variables: Mapping[str, str] | None = None, **popen: Any
    ) -> subprocess.Popen[str]:
        inherited = {name: value for name, value in os.environ.items() if _users_own(name)}
        environment = {**inherited, **self.variables, **(variables or {})}
        # When the engine is about to save the file.
        if arguments[:2] in (("config", "set"), ("config", "rm")) or not _KEYS.intersection(self._file):
            quote_values_at_risk(self.project.stack_path(self.name))
        command = ["pulumi", *arguments, f"--stack={self.name}"]
        return subprocess.Popen(command, cwd=self.project.root, env=environment, text=True, **popen)

    def attempt(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        process = self.start(*arguments, stdin=pipe, stdout=pipe, stderr=pipe)
        output = process.communicate(stdin)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def run(self, *arguments: str, stdin: str = "") -> str:
        result = self.attempt(*arguments, "--non-interactive", stdin=stdin)
        if result.returncode:
            raise StackError(self.explain(result.stderr.strip().removeprefix("error: ")))
        return result.stdout

    def recovery(self, operation: str) -> str:
        """Only someone who was running `up` is led into one."""
        return f"hermes-stacks recover {self.name}{' --up' if operation == 'up' else ''}"

    def explain(self, failure: str, operation: str = "") -> str:
        """Adds the way out to those of the engine's errors that lack one."""
        if "currently locked" in failure:
            return f"{failure}\nIf that run has ended, recover with: {self.recovery(operation)}"
        if "incorrect passphrase" in failure:
            source = self.variables.get("PULUMI_CONFIG_PASSPHRASE_FILE", "PULUMI_CONFIG_PASSPHRASE")
            return f"The passphrase from {source} is not the one that {self.name} was encrypted with."
        return failure

    def create_if_missing(self) -> None:
        """Leaves the selected stack alone: every shell shares it."""
        result = self.attempt("stack", "init", "--no-select", "--non-interactive")
        if result.returncode and "already exists" not in result.stderr:
            raise StackError(self.explain(result.stderr.strip().removeprefix("error: ")))

    def select(self) -> None:
        self.run("stack", "select", "--create")

    def secrets(self) -> dict[str, str]:
        self.create_if_missing()
        return dict(json.loads(json.loads(self.run("config", "get", "hermes:secrets", "--json"))["value"]))

    def set_secret(self, name: str, value: str) -> None:
        self.create_if_missing()
        self.run("config", "set", "--secret", "--path", f"hermes:secrets.{name}", stdin=value)

    def remove_secret(self, name: str) -> None:
        if name not in (self._file.get("config", {}).get("hermes:secrets") or {}):
            raise UsageError(f"{self.name} has no secret of that name.")
        self.create_if_missing()
        self.run("config", "rm", "--path", f"hermes:secrets.{name}")

    def _query(self, *arguments: str) -> dict[str, Any]:
        """Empty for a stack that the engine has never seen."""
        try:
            return dict(json.loads(self.run("stack", *arguments)))
        except StackError as error:
            if "no stack named" in str(error):
                return {}
            raise

    def outputs(self) -> dict[str, Any]:
        return self._query("output", "--json")

    def has_resources(self) -> bool:
        return bool(self._query("export").get("deployment", {}).get("resources"))
