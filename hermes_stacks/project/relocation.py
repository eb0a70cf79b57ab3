"""A stack file with another `host`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from hermes_stacks.errors import UsageError
from hermes_stacks.project.loading import StackFile, load_stack
from hermes_stacks.project.project import Project
from hermes_stacks.project.yaml_edit import edited, rewrite, sole_editor
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.validation import validate
from hermes_stacks.trees import KeyPath

_KEY = ("config", "hermes:host")


def host_named(text: str, option: str) -> Host:
    stack, problems = validate({"backend": "local", "host": text})
    if problems or not stack:
        raise UsageError(f"{option}: {problems[0].message}; {problems[0].fix}.")
    return stack.host


@dataclass(frozen=True)
class Relocation:
    project: Project
    before: StackFile
    address: str
    """As it was typed."""
    option: str
    """The option that it was given with."""

    @property
    def _path(self) -> Path:
        return self.project.stack_path(self.before.context.name)

    def _changes(self) -> dict[KeyPath, str | None]:
        """Sets the address. A `host` that is a map keeps how to log in, but not its port or its key."""
        named, written = host_named(self.address, self.option), self.before.layers[-1].values.get("host")
        if not isinstance(self.before.values.get("host"), dict):
            return {_KEY: self.address}
        gone = (key for key in ("port", "host_key") if isinstance(written, dict) and key in written)
        parts = {"address": named.address, "user": named.user, "port": named.port}
        return {(*_KEY, key): str(value) for key, value in parts.items() if value} | {
            (*_KEY, key): None for key in gone if not parts.get(key)
        }

    def _text(self) -> str:
        return edited(self._path.read_bytes().decode(), self._changes(), self._path.name)

    def loaded(self, *, sources: bool) -> StackFile:
        """Returns the stack as it will be once the file is changed."""
        with tempfile.NamedTemporaryFile(dir=self._path.parent, prefix=f".{self._path.name}.") as draft:
            draft.write(self._text().encode())
            draft.flush()
            after = load_stack(self.before.context.name, Path(draft.name), self.project.root, sources=sources)
        host = after.context.stack.host
        if host.host_key or host.port != host_named(self.address, self.option).port:
            raise UsageError("A preset has the old host's port or key. Move its `host` into the stack file.")
        return after

    def save(self) -> None:
        with sole_editor(self._path):
            rewrite(self._path, self._text())
