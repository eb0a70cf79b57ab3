"""Stacks on different hosts that would resume the same cloud sandbox. On one host, the claim refuses them."""

from contextlib import suppress

from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import StackError
from hermes_stacks.project.loading import StackFile
from hermes_stacks.trees import Tree


def shared_scope_notices(selection: Selection, name: str, outputs: Tree) -> list[str]:
    if not (scopes := set(outputs.get("exclusive_scopes", ()))):
        return []
    backend, notices = selection.file(name).context.stack.backend, []
    for other, file in selection.loaded.items():
        if other != name and isinstance(file, StackFile) and file.context.stack.backend == backend:
            with suppress(StackError):  # it has never been up, or its key is with someone else
                for scope in scopes.intersection(
                    selection.engine(other).outputs().get("exclusive_scopes", ())
                ):
                    notices.append(
                        f"{name} and {other} share {scope}, and so one sandbox. Give each its own."
                    )
    return notices
