"""The stacks that a command was given."""

from hermes_stacks.backends.base import Context
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import InvalidStack
from hermes_stacks.operations.standing import Standing
from hermes_stacks.project.loading import StackFile
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack


def standing_of(name: str) -> Standing:
    """For a command that works on one stack's hosts, without the engine."""
    project = Project.find()
    context = project.load(name, sources=False).context
    ask_for_sudo([context])
    return Standing(project, context)


class Selection:
    def __init__(self, patterns: list[str] | None, everything: bool, *, sources: bool = True) -> None:
        self.project = Project.find()
        self.names = self.project.select(patterns or [], everything)
        self.loaded = self.project.load_all(sources=sources)

    def file(self, name: str) -> StackFile:
        if isinstance(file := self.loaded[name], InvalidStack):
            raise file
        return file

    def contexts(self) -> list[Context]:
        return [file.context for name in self.names if isinstance(file := self.loaded[name], StackFile)]

    def ask_for_sudo(self, *, installing: bool = False) -> None:
        ask_for_sudo(self.contexts(), installing=installing)

    def engine(self, name: str) -> PulumiStack:
        return PulumiStack(self.project, name)
