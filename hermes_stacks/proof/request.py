"""What is to be proven, as plain data that can travel to the proof's process."""

from dataclasses import dataclass, field
from typing import Self

from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class Request:
    name: str
    owner: str
    values: Tree
    digests: dict[str, str]
    project: str = "."
    during_up: bool = False
    """The gateway starts only after this proof."""
    live: bool = False
    """Whether checks that cost money run."""
    only: list[str] = field(default_factory=list)
    """Patterns of check ids. Empty for all."""

    @classmethod
    def from_project(cls, project: Project, name: str, *, sources: bool = True) -> Self:
        file = project.load(name, sources=sources)
        digests = dict(with_digests(file.context).digests) if sources else {}
        return cls(name, f"{project.name}/{name}", file.values, digests, str(project.root))
