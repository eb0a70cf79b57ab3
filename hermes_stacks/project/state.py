"""What a project's state says of its stacks. Reading it takes no stack file, key or host."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hermes_stacks.errors import StackError
from hermes_stacks.project.engine import engine_path, own_engine
from hermes_stacks.project.yaml_file import read_yaml
from hermes_stacks.trees import Tree

EXPORTED = "HERMES_STACKS_"  # before a variable's name, holds the value that `env` gave it
# Pulumi takes a map with this key for one of its own values, such as a secret or a file of this machine.
PULUMI_SIGNATURE = "4dabf18193072939515e22adb298388d"
_QUICK_SECONDS = 10
_USUAL_KINDS = {"pulumi-python", "Claim", "Generation"}


def users_own(name: str) -> bool:
    """Returns whether the user set this environment variable, and not `hermes-stacks env`.

    What that exported is for one stack of one project, and no choice of the user's.
    """
    return name in os.environ and os.environ[name] != os.environ.get(f"{EXPORTED}{name}")


def users_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if users_own(name)}


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    (path / ".gitignore").write_text("*\n")
    return path


@dataclass(frozen=True)
class Deployment:
    """One stack's state. Its secrets stay encrypted."""

    tree: Tree

    def _of_kind(self, kind: str) -> list[Tree]:
        return [each for each in self.tree.get("resources") or () if each["type"].endswith(f"/hermes:{kind}")]

    def _inputs(self, kind: str) -> list[Tree]:
        return [each.get("inputs", {}) for each in self._of_kind(kind)]

    def resources(self, kind: str) -> list[Tree]:
        """Lists our resources of one kind, each with its outputs and its inputs in one map."""
        found = self._of_kind(kind)
        return [each.get("outputs", {}) | each.get("inputs", {}) | {"urn": each["urn"]} for each in found]

    @property
    def outputs(self) -> Tree:
        roots = (each for each in self.tree.get("resources") or () if each["type"] == "pulumi:pulumi:Stack")
        return next((dict(root.get("outputs") or {}) for root in roots), {})

    @property
    def is_settled(self) -> bool:
        """Whether no operation is pending, and no resource is left over or marked for the next run."""
        marks = ("delete", "pendingReplacement", "taint", "initErrors")
        resources = self.tree.get("resources") or ()
        is_marked = any(each.get(mark) for each in resources for mark in marks)
        kinds = (each["type"].rpartition(":")[2] for each in resources if each.get("custom"))
        return not (is_marked or self.tree.get("pending_operations") or set(kinds) - _USUAL_KINDS)

    @property
    def claims(self) -> list[Tree]:
        """The inputs of the stack's claims, with Hermes's host first.

        Empty unless the stack is up. Leaves out a claim that a program made secret.
        """
        return [claim for claim in self._inputs("Claim") if "host" in claim.get("site", {})]

    @property
    def values(self) -> Tree:
        """The stack file's values at the last `up`. Empty before the first generation."""
        stored = (inputs.get("stack") for inputs in self._inputs("Generation"))
        return next((json.loads(text) for text in stored if isinstance(text, str)), {})

    @property
    def encryption(self) -> Tree:
        """How the state is encrypted, as the entries that a stack file would have."""
        state = (self.tree.get("secrets_providers") or {}).get("state") or {}
        if "encryptedkey" in state:
            return {"secretsprovider": state["url"], "encryptedkey": state["encryptedkey"]}
        return {"encryptionsalt": state["salt"]} if "salt" in state else {}


@dataclass(frozen=True)
class State:
    root: Path
    quick: bool = False
    """Gives up on a backend that is silent, and installs no engine."""
    is_users: bool = False
    """Whether a program of the user's own made it, so that `pulumi login` may have chosen its place."""

    @cached_property
    def chosen_backend(self) -> str | None:
        """The URL of the state backend that the user chose, or None for the project's own folder."""
        if users_own("PULUMI_BACKEND_URL"):
            return os.environ["PULUMI_BACKEND_URL"]
        backend = read_yaml(self.root / "Pulumi.yaml", "Pulumi.yaml").get("backend")
        return str(backend.get("url", "")) if isinstance(backend, dict) else None

    @property
    def _is_in_project(self) -> bool:
        return self.chosen_backend is None and (not self.is_users or (self.root / ".state/.pulumi").is_dir())

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that plain `pulumi` needs to find the state."""
        variables = {"PULUMI_SKIP_UPDATE_CHECK": "true"}
        if self._is_in_project:
            variables["PULUMI_BACKEND_URL"] = f"file://{private_folder(self.root / '.state')}"
        if not shutil.which("pulumi"):
            engine = engine_path(self.root) if self.quick else own_engine(self.root)
            variables["PATH"] = os.pathsep.join([os.environ.get("PATH", ""), str(engine.parent)])
        return variables

    def _ask(self, *arguments: str) -> Any:
        try:
            done = subprocess.run(
                ["pulumi", "stack", *arguments, "--non-interactive"],
                cwd=self.root,
                env=users_environment() | self.variables,
                input="",
                capture_output=True,
                text=True,
                timeout=_QUICK_SECONDS if self.quick else None,
            )
        except FileNotFoundError:
            reason = "the Pulumi engine is not installed yet"
        except subprocess.TimeoutExpired:
            reason = f"its backend gave no answer in {_QUICK_SECONDS} seconds"
        else:
            with suppress(ValueError):
                if not done.returncode:
                    return json.loads(done.stdout)
            reason = done.stderr.strip().removeprefix("error: ") or "the engine gave no whole answer"
        raise StackError(f"The state could not be read: {reason}")

    @cached_property
    def _filled(self) -> list[str]:
        """The stacks that may have resources. The project's folder is searched under every project name."""
        is_ours = self._is_in_project
        if is_ours and not (self.root / ".state/.pulumi/stacks").is_dir():
            return []
        listed = self._ask("ls", "--json", *(["--all"] if is_ours else []))
        return [stack["name"] for stack in listed if stack.get("resourceCount") != 0]

    def names(self) -> list[str]:
        """Lists the stacks that may be up, except those of another project or organization (with a slash)."""
        return [name for name in self._filled if "/" not in name]

    def exported(self, name: str) -> Deployment:
        """Reads one stack's state. Raises StackError for a stack that has none."""
        return Deployment(self._ask("export", f"--stack={name}").get("deployment") or {})

    def deployment(self, name: str) -> Deployment:
        return self.exported(name) if name in self._filled else Deployment({})

    def earlier_owner(self, name: str) -> str | None:
        """Returns `project/stack` if the project's own folder has the stack up under another project name."""
        others = self._filled if self.chosen_backend is None else ()
        claims = (c for other in others if other.endswith(f"/{name}") for c in self.deployment(other).claims)
        return next((claim["site"]["owner"] for claim in claims), None)
