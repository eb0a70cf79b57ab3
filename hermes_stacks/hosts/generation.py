"""The record that a host keeps of a generation. Fields are only ever added, with a default."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ValidationError

from hermes_stacks.backends.base import Role
from hermes_stacks.errors import StackError
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.trees import Tree

FORMAT = 1


class Applied(BaseModel, frozen=True, defer_build=True):
    role: Role
    code: str
    """A digest of the role's files."""
    owned: list[Tree]
    """What it reported; see docs/architecture.md."""


class Prepared(BaseModel, frozen=True, defer_build=True):
    """What the roles made of one host."""

    applied: list[Applied] = []
    snapshot: dict[str, str] = {}
    """The state in which they left what they own."""
    shared: Tree = {}
    """What they found out for the stack's other host."""

    @property
    def roles(self) -> list[Role]:
        return [each.role for each in self.applied]

    @property
    def owned(self) -> list[Tree]:
        return [item for each in self.applied for item in each.owned]

    def held_by(self, role: Role) -> Tree:
        """The variables that this role asked to be given again, while it is about the same thing."""
        same = (role.name, role.variables.get("name"))
        reports = (
            each.owned for each in self.applied if (each.role.name, each.role.variables.get("name")) == same
        )
        return {key: value for item in next(reports, []) for key, value in item.get("held", {}).items()}

    @property
    def image_id(self) -> str:
        return next(
            (self.held_by(role).get("id", "") for role in self.roles if role.name == "hermes_image"), ""
        )

    def drift(self, found: Mapping[str, str]) -> dict[str, str]:
        differing = {name: left for name, left in self.snapshot.items() if found.get(name) != left}
        return {name: f"is {found.get(name, 'unknown')}, was {left}" for name, left in differing.items()}


class Generation(BaseModel, frozen=True, defer_build=True):
    format: int = FORMAT
    number: int
    plan: StoredPlan
    prepared: Prepared
    target: Prepared = Prepared.model_construct()
    replaced: int | None = None
    """The generation that was in force when this one was made."""
    changes: list[str] = []
    """The keys of the stack file in which it differs from that one."""
    hermes_version: str = ""
    proven_at: str = ""
    checks: list[Tree] = []
    model_endpoint: Tree = {}
    """Where the proof saw Hermes ask its model, and the name of the `key`. `status` asks there again."""

    @classmethod
    def read(cls, record: Tree, policy: str) -> Self:
        if record.get("format", FORMAT) != FORMAT:
            raise StackError(f"A later hermes-stacks has written {policy}. Upgrade this one to read it.")
        try:
            return cls.model_validate(record)
        except ValidationError:
            raise StackError(
                f"A record in {policy}/generations is damaged. Delete that folder, and run `up` again."
            ) from None
