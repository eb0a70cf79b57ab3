"""The way to a stack's hosts for users' own scripts."""

from pathlib import Path

import fabric

from hermes_stacks.errors import UsageError
from hermes_stacks.hosts.fabric_session import SharedConnection
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.project import Project


def connect(stack: str, *, target: bool = False, project: Path | str | None = None) -> fabric.Connection:
    """Returns a Fabric connection to the stack's host, or to its SSH `target`, as the stack's login.

    `project` is a folder of the Pulumi project. By default it is the current one.
    """
    context = Project.find(Path(project).resolve() if project else None).load(stack, sources=False).context
    if not target:
        return SharedConnection(context.stack.host)
    if not (far := make_plan(context).sandbox.target):
        raise UsageError(f"{stack} has no SSH target, since its backend is {context.stack.backend}.")
    return SharedConnection(far.host)
