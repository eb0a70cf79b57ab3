"""The record that a host keeps of a generation. Fields are only ever added, with a default."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, StringConstraints, TypeAdapter

from hermes_stacks.assets import host_modules
from hermes_stacks.backends.base import Role
from hermes_stacks.errors import StackError
from hermes_stacks.hosts.answers import Line, Release, refusing
from hermes_stacks.hosts.role_specs import Undeclared, require_held, require_role
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.spec.stack import NAME_PATTERN
from hermes_stacks.trees import Tree

FORMAT = 2
NO_RECORD = "an earlier hermes-stacks set it up, and kept no record"


def needs_an_update(name: str, reason: str) -> StackError:
    return StackError(f"{name} is NOT proven: {reason}. Run `hermes-stacks up {name}`.")


def roles_in(record: object, policy: str) -> list[Role]:
    """Reads the list of the roles that were last begun on a host."""
    with refusing(f"{policy}/roles.json", "Delete that file, and run `up` again."):
        roles = TypeAdapter(list[Role]).validate_python(record)
        for role in roles:
            require_role(role)
        return roles


class _Owned(BaseModel, defer_build=True):
    path: str = ""
    name: str = ""
    argv: list[str | int] = []
    reload: list[list[str]] = []
    held: Tree = {}
    stock: list[str] = []


class _Shared(BaseModel, extra="forbid", defer_build=True):
    public_key: Annotated[str, StringConstraints(pattern=r"^ssh-ed25519 [\w+/=]+( \P{Cc}*)?$")] = ""
    authority: Annotated[
        str, StringConstraints(pattern=r"^-+BEGIN CERTIFICATE-+[\w+/=\n]+-+END CERTIFICATE-+$")
    ] = ""


def _require_policy_file(name: str, file: Tree) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Undeclared(f"a policy file cannot be named {name!r:.60}")
    match file:
        case {"script": script}:
            if not (isinstance(script, str) and script in host_modules()):
                raise Undeclared(f"there is no script {script!r:.60}")
        case {"secrets": names}:
            TypeAdapter(list[Line]).validate_python(names)
        case _ if "data" not in file:
            raise Undeclared(f"{name} has no content")


class Applied(BaseModel, frozen=True, defer_build=True):
    role: Role
    code: str
    """A digest of the role's files."""
    owned: list[Tree]
    """What the role reported as its own; see docs/architecture.md."""


class Prepared(BaseModel, frozen=True, defer_build=True):
    """The result of applying the roles to one host."""

    applied: list[Applied] = []
    snapshot: dict[str, str] = {}
    """The state in which they left what they own."""
    shared: Tree = {}
    """What they found out for the stack's other host."""

    def checked(self) -> Self:
        """Returns itself, or raises ValueError if our roles could not have reported all of this."""
        _Shared.model_validate(self.shared)
        for each in self.applied:
            require_role(each.role)
            for item in each.owned:
                require_held(each.role.name, _Owned.model_validate(item).held)
        return self

    @property
    def roles(self) -> list[Role]:
        return [each.role for each in self.applied]

    @property
    def owned(self) -> list[Tree]:
        return [item for each in self.applied for item in each.owned]

    def held_by(self, role: Role) -> Tree:
        """Returns the variables that a role asked to be given again.

        They apply only while the role has the same `name` variable.
        """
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
    """What the roles made of the SSH target.

    Only compared: what is run there comes from the copy that the target keeps itself.
    """
    replaced: int | None = None
    """The generation that was in force when this one was made."""
    changes: list[Line] = []
    """The keys of the stack file in which it differs from that one."""
    hermes_version: Release = ""
    proven_at: str = ""
    checks: list[Tree] = []
    model_endpoint: Tree = {}
    """Where the proof saw Hermes ask its model, and the name of the `key`. `status` asks there again."""
    void_because: Line = ""
    """Why its proof no longer counts, so that nothing is started on it and only `up` goes on."""

    def _checked(self) -> Self:
        stored, target = self.plan, self.plan.sandbox.target
        for role in (
            *stored.roles,
            *stored.target_roles,
            *stored.sandbox.roles,
            *(target.roles if target else ()),
        ):
            require_role(role)
        for name, file in stored.policy_files.items():
            _require_policy_file(name, file)
        self.prepared.checked()
        self.target.checked()
        TypeAdapter(Release | None).validate_python(stored.host_version)
        if self.proven_at:
            datetime.fromisoformat(self.proven_at)
        if not re.fullmatch(NAME_PATTERN, stored.name):
            raise Undeclared(f"a stack cannot be named {stored.name!r:.60}")
        if "secrets" not in stored.values:
            raise Undeclared("it does not name its secrets")
        stored.plan()  # which holds its values to the rules of a stack file
        return self

    @classmethod
    def read(cls, record: Tree, policy: str) -> Self:
        with refusing(f"A generation in {policy}/generations", "Delete that folder, and run `up` again."):
            if record["format"] > FORMAT:
                raise StackError(f"A later hermes-stacks has written {policy}. Upgrade this one to read it.")
            if record["format"] != FORMAT:
                raise ValueError("format")
            return cls.model_validate(record)._checked()
