"""What is to be proven, as plain data that can travel to the proof's process."""

from dataclasses import dataclass, field
from typing import Self

from hermes_stacks.errors import InvalidStack
from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class Request:
    name: str
    owner: str
    values: Tree
    digests: dict[str, str] = field(default_factory=dict)
    """Empty where the local sources are not at hand."""
    project: str = "."
    candidate: Tree | None = None
    """The generation that an update wants proven. Otherwise it is the host's current one."""
    view: list[list[str]] = field(default_factory=list)
    """For a rehearsal; see `StackHost.view`."""
    replaces_sandbox: bool = False
    """Whether the live sandboxes are about to go, and so are not the candidate's to answer for."""
    after_switch: bool = False
    """Whether this is an update's second proof, of what is only there once the candidate is in use."""
    live: bool = False
    """Whether checks that cost money run."""
    only: list[str] = field(default_factory=list)
    """Patterns of check ids. Empty for all."""

    @classmethod
    def from_project(cls, project: Project, name: str, *, sources: bool = True) -> Self:
        try:
            file = project.load(name, sources=sources)
        except InvalidStack:
            file, sources = project.load(name, sources=False), False
        digests = dict(with_digests(file.context).digests) if sources else {}
        name = file.context.name
        return cls(name, f"{project.name}/{name}", file.values, digests, str(project.root))
