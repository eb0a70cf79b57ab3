"""A plan as it is kept, in Pulumi's state and on the host. Fields are only ever added, with a default."""

import hashlib
import json
from dataclasses import fields, replace
from typing import Self

from pydantic import BaseModel

from hermes_stacks.backends import backend_named
from hermes_stacks.backends.base import AgentFile, Context, Role, Sandbox
from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.host_agent.protocol import Service
from hermes_stacks.host_agent.system.machine import Obstacle
from hermes_stacks.migrations.stack_file import stored_stack
from hermes_stacks.plan.account import target_roles
from hermes_stacks.plan.planner import Plan, make_plan, problems
from hermes_stacks.trees import Tree, without_none

_MARK = "sha256:"
_PARTS = [field.name for field in fields(Plan) if field.name != "context"]
_FACTS = (
    "name",
    "digests",
    "login_home",
    "host_version",
    "pushed_image",
    "files",
    "picked_ports",
    "wall_obstacle",
)


def marks_of(values: Tree) -> dict[str, str]:
    """Gives each secret a digest of its ciphertext, which takes no key. It is empty where there is none."""

    def mark(text: str) -> str:
        is_marked = not text or text.startswith(_MARK)
        return text if is_marked else _MARK + hashlib.sha256(text.encode()).hexdigest()[:16]

    return {name: mark(secret["secure"]) for name, secret in (values.get("secrets") or {}).items()}


def replaced_secrets(old: Tree, new: Tree) -> list[str]:
    """Lists the secrets that were encrypted anew between two sets of values."""
    before = marks_of(old)
    return [name for name, mark in marks_of(new).items() if mark and before.get(name, "") not in ("", mark)]


class StoredPlan(BaseModel, frozen=True, defer_build=True):
    stack: str
    """The stack file's values as JSON, with only a mark for each secret."""
    name: str
    digests: dict[str, str]
    login_home: str
    host_version: str | None = None
    pushed_image: str | None = None
    files: list[AgentFile] = []
    picked_ports: dict[str, int] = {}
    wall_obstacle: Obstacle = ""
    sandbox: Sandbox
    hermes_command: str
    roles: list[Role]
    target_roles: list[Role]
    config: Tree
    env: dict[str, str]
    secret_env: dict[str, str]
    policy_files: dict[str, Tree]
    exposures: list[str]
    allowed_hosts: list[str] | None = None
    listeners: list[Tree] = []
    services: list[Service] = []

    @classmethod
    def of(cls, plan: Plan, values: Tree) -> Self:
        values = values | {"secrets": {name: {"secure": mark} for name, mark in marks_of(values).items()}}
        parts = {name: getattr(plan, name) for name in _PARTS}
        facts = {name: getattr(plan.context, name) for name in _FACTS}
        # As it comes back from the engine, which drops None, so that equal plans compare equal.
        return cls.model_validate(cls(stack=json.dumps(values, sort_keys=True), **parts, **facts).tree)

    @property
    def tree(self) -> Tree:
        return dict(without_none(self.model_dump(mode="json")))

    @property
    def values(self) -> Tree:
        return dict(json.loads(self.stack))

    def plan(self) -> Plan:
        facts = {name: getattr(self, name) for name in _FACTS}
        context = Context(stack=stored_stack(self.name, self.values), **facts)
        return Plan(context, **{name: getattr(self, name) for name in _PARTS})

    def reached_as(self, stated: Plan) -> Self:
        """Returns this plan with all that lies beyond the host taken from `stated`, the stack file's plan.

        That is which machines and providers this machine connects to, the account and workspace on an SSH
        target, and the zip that is uploaded.
        """
        own, ours, values = self.plan().stack, stated.stack, self.values
        if (own.is_cloud or own.backend == "ssh") and own.backend != ours.backend:
            raise StackError(
                f"That generation of {self.name} uses the {own.backend} backend, and the stack file no "
                f"longer says how to reach it. Put `backend` back, or run `hermes-stacks up {self.name}`."
            )
        if own.host != ours.host:
            values["host"] = ours.host.model_dump(exclude_defaults=True)
        if own.copy_from and own.copy_from != ours.copy_from:
            del values["copy_from"]
        if own.backend == "ssh" and ours.ssh:
            if not own.ssh or (own.ssh.target, own.ssh.user) != (ours.ssh.target, ours.ssh.user):
                login = {"target": ours.ssh.target.model_dump(exclude_defaults=True), "user": ours.ssh.user}
                values["ssh"] = without_none((values.get("ssh") or {}) | login)
            if own.workspace != ours.workspace:
                values["workspace"] = ours.workspace.model_dump(exclude_defaults=True)
        reached = self.model_copy(update={"stack": json.dumps(values, sort_keys=True), "name": stated.name})
        sandbox, far_roles = replace(self.sandbox, target=None), []
        if own.backend == "ssh":
            planned = backend_named("ssh").sandbox(context := reached.plan().context)
            sandbox, far_roles = replace(sandbox, target=planned.target), target_roles(context, planned)
        if own.is_cloud:
            sandbox = replace(sandbox, env=stated.sandbox.env, credentials=stated.sandbox.credentials)
        return reached.model_copy(update={"sandbox": sandbox, "target_roles": far_roles})

    def planned_again(self, stated: Plan) -> Self:
        """Plans the same values and facts again with today's code. Raises InvalidStack if it refuses them."""
        reached = self.reached_as(stated)
        context = replace(reached.plan().context, project=stated.context.project)
        if refused := problems(context):
            raise InvalidStack(refused)
        return self.of(make_plan(context), reached.values).reached_as(stated)
