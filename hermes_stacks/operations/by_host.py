"""Stacks by their host, for the questions that a host answers for all of its stacks at once."""

from collections.abc import Iterable
from dataclasses import dataclass

from hermes_stacks.backends.base import Context
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.project.project import Project
from hermes_stacks.spec.host import Host


@dataclass(frozen=True)
class StacksOnHost:
    project: str
    contexts: dict[str, Context]
    """By name. Either all have dedicated accounts, and root is asked, or none has."""

    @property
    def site(self) -> StackHost:
        first = next(iter(self.contexts.values()))
        return StackHost.of(first.stack.host, first.layout, f"{self.project}/{first.name}")

    @property
    def policies(self) -> dict[str, str]:
        return {name: context.layout.policy for name, context in self.contexts.items()}

    def not_up(self, name: str) -> str:
        return f"{name} is not up on {self.site.host}. Run `hermes-stacks up {name}` first."


def by_host(project: Project, contexts: Iterable[Context]) -> list[StacksOnHost]:
    groups: dict[tuple[Host, bool], dict[str, Context]] = {}
    for context in contexts:
        groups.setdefault((context.stack.host, context.stack.dedicated), {})[context.name] = context
    return [StacksOnHost(project.name, group) for group in groups.values()]
