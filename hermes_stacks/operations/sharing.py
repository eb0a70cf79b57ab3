"""Stacks that use one place at a provider, which each needs for itself. On one host, the claim refuses it."""

from collections.abc import Collection, Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import StackError
from hermes_stacks.project.loading import StackFile
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.trees import Tree


def other_users(
    project: Project, context: Context, scopes: Collection[str]
) -> Iterator[tuple[str, str | None]]:
    """Yields each other stack of the project that is up in one of `scopes`, with that scope.

    The scope is None for a stack whose state cannot be read.
    """
    for other, file in project.load_all(sources=False).items() if scopes else ():
        is_elsewhere = isinstance(file, StackFile) and file.context.stack.backend != context.stack.backend
        if other == context.name or is_elsewhere:
            continue
        try:
            theirs = PulumiStack(project, other).outputs().get("cloud_scopes", ())
        except StackError:  # its key may be with someone else
            yield other, None
        else:
            yield from ((other, scope) for scope in theirs if scope in scopes)


def shared_scope_notices(project: Project, context: Context, outputs: Tree) -> list[str]:
    name, scopes = context.name, outputs.get("exclusive_scopes", ())
    if any("[secret]" in scope for scope in scopes):  # the engine's events mask Vercel's project id
        scopes = PulumiStack(project, name).outputs()["exclusive_scopes"]
    return [
        f"{name} and {other} share {scope}, so each can use or delete the other's sandbox. Give each its own."
        for other, scope in other_users(project, context, scopes)
        if scope
    ]
