"""What a service is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import ClassVar

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.protocol import SECRET_FILES, Service
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class ServicePlan:
    """A service's part of the plan."""

    service: Service
    roles: list[Role] = field(default_factory=list)
    """The roles that write and enable its unit, and remove it again."""
    policy_files: dict[str, Tree] = field(default_factory=dict)
    """Its policy files, in the form of `Sandbox.policy_files`.

    The secrets in them are kept from Hermes, masked in logs and removed by `destroy`.
    """

    def __post_init__(self) -> None:
        for name, file in self.policy_files.items():
            if "secrets" in file and not fnmatchcase(name, SECRET_FILES):
                raise ValueError(f"{name} holds secrets, so its name must match {SECRET_FILES}")


class ServicePlanner(ABC):
    secrets: ClassVar[tuple[str, ...]] = ()
    """The names of its secrets. Hermes is never given them, even in a stack without this service."""

    def problems(self, context: Context) -> Iterable[Problem]:
        """Lists what the stack asks of this service that it cannot do."""
        return ()

    @abstractmethod
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        """Returns the service's plan, or None for a stack without it. `config` is Hermes's config.yaml."""
