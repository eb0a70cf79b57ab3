"""The stacks that a command was given."""

from collections.abc import Mapping
from typing import Self

from hermes_stacks.backends.base import Context
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import InvalidStack, StackError, UsageError
from hermes_stacks.operations.by_host import StacksOnHost, by_host
from hermes_stacks.operations.deployed import DeployedStack, renamed
from hermes_stacks.project.loading import StackFile
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.state import Deployment, State


def deployed_stack(name: str) -> DeployedStack:
    """Loads one stack for a command that works on its hosts without the engine. Asks for sudo if needed."""
    deployed = DeployedStack.load(Project.find(), name)
    ask_for_sudo([deployed.context])
    return deployed


def refuse_renamed(state: State, name: str) -> None:
    if owner := state.earlier_owner(name):
        raise renamed(f"The state has {owner} up, with its secrets", owner, is_up=True)


def stacks_by_host(project: Project, names: list[str]) -> tuple[list[StacksOnHost], dict[str, InvalidStack]]:
    """Groups stacks by host, for a command that only asks the hosts.

    Also returns the stacks whose files cannot be used.
    """
    contexts, invalid = [], {}
    for name in names:
        try:
            contexts.append(project.load(name, sources=False).context)
        except InvalidStack as error:
            invalid[name] = error
    ask_for_sudo(contexts)
    return by_host(project, contexts), invalid


class Selection:
    def __init__(
        self,
        patterns: list[str] | None,
        everything: bool,
        *,
        sources: bool = True,
        fileless: Mapping[str, Deployment] | None = None,
    ) -> None:
        """Selects the stacks and loads their files. `fileless` adds stacks that are up and have no file."""
        self.project, self.fileless = Project.find(), fileless or {}
        self.names = self.project.select(patterns or [], everything, self.fileless)
        self.loaded = self.project.load_all(sources=sources)
        for name in set(self.names) - self.loaded.keys() - self.fileless.keys():  # a component's other name
            self.loaded[name] = self.project.load(name, sources=sources)

    @classmethod
    def for_removal(cls, patterns: list[str] | None, everything: bool) -> Self:
        """Selects stacks for `destroy` or `recover`, including those that are up without a file.

        Such a stack is taken only by its full name: in a shared state, it may be a colleague's.
        """
        project = Project.find()
        state, fileless = State(project.root), {}
        for name in set(patterns or ()).difference(project.stack_names()):
            if not set(name).isdisjoint("*?[/"):
                continue
            try:
                deployment = state.deployment(name)
            except StackError as error:
                raise UsageError(f"There is no stack file for `{name}`. {error}") from None
            if deployment.claims:
                fileless[name] = deployment
            else:
                refuse_renamed(state, name)
        return cls(patterns, everything, sources=False, fileless=fileless)

    def file(self, name: str) -> StackFile:
        if isinstance(file := self.loaded[name], InvalidStack):
            raise file
        return file

    def own_file(self, name: str) -> StackFile:
        """Returns the stack's file, for a command that runs our Pulumi program on it."""
        if stack := (file := self.file(name)).made_by:
            raise UsageError(f"Your own program makes {name}, so run it with `pulumi`, on the stack {stack}.")
        return file

    def files(self) -> list[StackFile]:
        return [file for name in self.names if isinstance(file := self.loaded.get(name), StackFile)]

    def contexts(self) -> list[Context]:
        return [file.context for file in self.files()]

    def ask_for_sudo(self, *, installing: bool = False) -> None:
        sites = [claim["site"] for deployment in self.fileless.values() for claim in deployment.claims]
        ask_for_sudo(self.contexts(), sites, installing=installing)

    def engine(self, name: str) -> PulumiStack:
        return PulumiStack(self.project, name)
