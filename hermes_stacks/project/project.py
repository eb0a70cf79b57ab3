"""A Pulumi project and its stack files."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from hermes_stacks.assets import TEMPLATES
from hermes_stacks.errors import InvalidStack, Problem, StackError, UsageError
from hermes_stacks.project import programs, promotions
from hermes_stacks.project.collisions import collisions
from hermes_stacks.project.layers import with_files
from hermes_stacks.project.loading import StackFile, load_stack
from hermes_stacks.project.state import State
from hermes_stacks.project.yaml_file import read_yaml
from hermes_stacks.spec.base import suggest
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class Project:
    root: Path
    name: str
    stacks: Path

    @classmethod
    def find(cls, start: Path | None = None) -> Self:
        start = start or Path.cwd()
        for folder in (start, *start.parents):
            if (file := folder / "Pulumi.yaml").is_file():
                settings = read_yaml(file, str(file))
                return cls(folder, str(settings.get("name")), folder / settings.get("stackConfigDir", "."))
        raise UsageError("There is no Pulumi.yaml here or above. Make a project with `hermes-stacks init`.")

    @property
    def has_own_program(self) -> bool:
        """Whether `pulumi up` runs anything else than the program that `init` writes."""
        program, ours = self.root / "__main__.py", (TEMPLATES / "project/__main__.py").read_bytes()
        is_ours = program.is_file() and program.read_bytes().split() == ours.split()
        return not is_ours or "main" in read_yaml(self.root / "Pulumi.yaml", "Pulumi.yaml")

    def _describes_a_stack(self, name: str) -> bool:
        """Returns whether the stack has a file with keys of ours. A program's own configuration has none."""
        path = self.stack_path(name)
        return (
            "/" not in name and os.path.isfile(path) and b"hermes:" in path.read_bytes().replace(b"\0", b"")
        )

    def _component(self, name: str) -> programs.Component | None:
        """Finds the stack of that name among those that the user's own program made."""
        if self._describes_a_stack(name) or not self.has_own_program:
            return None
        found = programs.named(self.root, name)
        if len(found) > 1:
            choices = sorted(
                {each.name if each.pulumi_stack == name else each.pulumi_stack for each in found}
            )
            raise UsageError(f"`{name}` stands for more than one stack. Name one of: {', '.join(choices)}.")
        return next(iter(found), None)

    def _names_with_components(self) -> list[str]:
        names = self.stack_names()
        if not self.has_own_program or (names and all(map(self._describes_a_stack, names))):
            return names
        return [*filter(self._describes_a_stack, names), *programs.names(self.root)] or names

    def stack_path(self, name: str) -> Path:
        return self.stacks / f"Pulumi.{name}.yaml"

    def retire(self, name: str) -> Path:
        """Moves a stack's file to where no command looks."""
        place = self.stacks / "retired" / self.stack_path(name).name
        if place.exists():
            raise UsageError(f"{place} exists, so the stack's file stays where it is.")
        place.parent.mkdir(exist_ok=True)
        return self.stack_path(name).rename(place)

    def stack_names(self) -> list[str]:
        return sorted(path.stem.removeprefix("Pulumi.") for path in self.stacks.glob("Pulumi.*.yaml"))

    def salt(self, name: str) -> str:
        """Returns the stack file's encryption salt, or its encrypted key.

        Empty without a stack file, and where Pulumi Cloud encrypts.
        """
        try:
            file = read_yaml(self.stack_path(name), name)
        except StackError:
            return ""
        return str(file.get("encryptionsalt") or file.get("encryptedkey") or "")

    def require(self, name: str) -> str:
        if "/" in name or not os.path.isfile(self.stack_path(name)):
            known = self.stack_names()
            hint = suggest(name, known) if known else f"add it with `hermes-stacks new {name}`"
            raise UsageError(f"There is no stack `{name}`: {hint}")
        return name

    def select(self, patterns: list[str], everything: bool, fileless: Collection[str] = ()) -> list[str]:
        known = sorted({*self._names_with_components(), *fileless})
        if not known:
            raise UsageError("There is no stack yet. Add one with `hermes-stacks new NAME`.")
        if everything and patterns:
            raise UsageError("Name stacks or pass --all, not both.")
        if everything or (not patterns and known == ["dev"]):
            return known
        if not patterns:
            raise UsageError(f"Name a stack ({', '.join(known[:10])}), or pass --all.")
        matches = ([n for n in known if fnmatchcase(n, p)] or self._named(p) for p in patterns)
        return list(dict.fromkeys(name for names in matches for name in names))

    def _named(self, name: str) -> list[str]:
        found = programs.named(self.root, name) if self.has_own_program else []
        if len(found) > 1 and found[0].pulumi_stack == name:
            return [component.name for component in found]
        return [name if found else self.require(name)]

    def load_all(self, *, sources: bool = True) -> dict[str, StackFile | InvalidStack]:
        """Loads every stack, and returns each or its problems, collisions with the others included."""
        loaded: dict[str, StackFile | InvalidStack] = {}
        for name in self._names_with_components():
            try:
                loaded[name] = self.load(name, sources=sources)
            except InvalidStack as error:
                loaded[name] = error
            except UsageError as error:
                loaded[name] = InvalidStack([Problem("", str(error), "give each a name of its own", name)])
        sound = {
            name: file for name, file in loaded.items() if isinstance(file, StackFile) and not file.made_by
        }
        state, unreadable = State(self.root, quick=True), False

        def claims_of(name: str) -> list[Tree]:
            nonlocal unreadable
            try:
                return [] if unreadable else state.deployment(name).claims
            except StackError:
                unreadable = True
                return []

        for name, problems in collisions((file.context for file in sound.values()), claims_of).items():
            loaded[name] = InvalidStack(with_files(problems, sound[name].layers))
        promoted = {name: each for name, file in sound.items() if (each := file.context.stack.promote_from)}
        for name, problem in promotions.problems(promoted, loaded):
            loaded[name] = InvalidStack(with_files([problem], sound[name].layers))
        return loaded

    def load(self, name: str, *, sources: bool = True) -> StackFile:
        """Loads and validates one stack.

        Without `sources`, for a command that uploads nothing, the image and other local sources may be gone.
        """
        if component := self._component(name):
            return component.load(self.root, sources=sources)
        return load_stack(name, self.stack_path(self.require(name)), self.root, sources=sources)
