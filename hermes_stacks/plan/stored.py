"""A plan as it is kept, in Pulumi's state and on the host. Fields are only ever added, with a default."""

import json
from dataclasses import fields, replace
from typing import Self

from pydantic import BaseModel

from hermes_stacks.backends.base import AgentFile, Context, Role, Sandbox
from hermes_stacks.errors import StackError
from hermes_stacks.onhost.machine import Obstacle
from hermes_stacks.plan.planner import Plan
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, without_none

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


class StoredPlan(BaseModel, frozen=True, defer_build=True):
    stack: str
    """The stack file's values as JSON, with the names of its secrets and nothing else of them."""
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

    @classmethod
    def of(cls, plan: Plan, values: Tree) -> Self:
        values = values | {"secrets": {name: {"secure": ""} for name in plan.stack.secrets}}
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
        context = Context(stack=Stack.model_validate(self.values), **facts)
        return Plan(context, **{name: getattr(self, name) for name in _PARTS})

    def reached_as(self, stated: Plan) -> Self:
        """With the addresses of the stack file: a file on a host must not say where this machine connects."""
        own, sandbox = self.plan().stack, self.sandbox
        if (own.is_cloud or sandbox.target) and own.backend != stated.stack.backend:
            raise StackError(
                f"That generation of {self.name} uses the {own.backend} backend, and the stack file no "
                f"longer says how to reach it. Put `backend` back, or run `hermes-stacks up {self.name}`."
            )
        reached = self.values
        if own.host != stated.stack.host:
            reached["host"] = stated.stack.host.model_dump(exclude_defaults=True)
        if sandbox.target and stated.sandbox.target:
            sandbox = replace(sandbox, target=replace(sandbox.target, host=stated.sandbox.target.host))
        if own.is_cloud:
            sandbox = replace(sandbox, env=stated.sandbox.env)
        return self.model_copy(update={"stack": json.dumps(reached, sort_keys=True), "sandbox": sandbox})
