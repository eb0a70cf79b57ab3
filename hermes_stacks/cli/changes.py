"""What an operation changes, in the stack file's own keys. The resources are shown only on request."""

import json
from dataclasses import asdict
from typing import Any

import yaml

from hermes_stacks.cli.fleet import Outcome
from hermes_stacks.errors import printable
from hermes_stacks.plan.changes import file_changes, interruptions, possible_interruptions, stack_changes
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.engine_events import Operation
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree

_SIGNS = {"create": "+", "delete": "-"}
_HEADLINE_KEYS = ("backend", "host", "install", "image", "model", "gateway")


def _plan_in(inputs: Tree, home: str) -> StoredPlan | None:
    """None where the engine does not know all of it yet or has masked a part, and in 0.1.0's state."""
    try:
        stored = StoredPlan.model_validate(with_home(inputs, home))
        stored.plan()
    except ValueError:
        return None
    return stored


def details_of(operation: Operation) -> Tree:
    """For the JSON output."""
    home = operation.before.get("machine", {}).get("home", "/")
    old, new = _plan_in(operation.before, home), _plan_in(operation.after, home)
    details = {
        "changes": list(map(asdict, operation.changes)),
        "drift": operation.drift,
        "notices": operation.notices,
        "file_changes": file_changes(old, new) if old and new else {},
    }
    if not (old and new):
        possible = possible_interruptions(new) if new and operation.before else []
        return details | {"stack_changes": {}, "interruptions": possible}
    # A preview also lists the generation when only its claim changes, since it depends on that.
    same_code = operation.before.get("roles_digest") == operation.after.get("roles_digest")
    if old == new and same_code and not (operation.drift or operation.new_secrets):
        return details | {"stack_changes": {}, "interruptions": []}
    return details | {
        "stack_changes": stack_changes(old, new, operation.new_secrets),
        "interruptions": interruptions(old, new, operation.new_secrets, operation.drift),
    }


def in_brief(operation: Operation, *, done: bool) -> str:
    if not operation.changes:
        return "unchanged"
    if operation.before or not operation.after:
        return "updated" if done else "to be updated"
    return "created" if done else "to be created"


def show_notices(outcome: Outcome) -> None:
    for notice in outcome.details["notices"]:
        print(f"{outcome.stack}: {notice}")


def _as_typed(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30).strip()[1:-1]


def key_lines(changes: dict[str, list[Any]]) -> list[str]:
    lines = []
    for key, (old, new) in changes.items():
        if key.startswith("secrets."):
            lines.append(f"{'+' if old is None else '-' if new is None else '~'} {key}")
        elif old is None or new is None:
            lines.append(f"+ {key}: {_as_typed(new)}" if old is None else f"- {key}: {_as_typed(old)}")
        else:
            lines.append(f"~ {key}: {_as_typed(old)} -> {_as_typed(new)}")
    return lines


def _new_stack_lines(values: Tree) -> list[str]:
    lines = [f"+ {key}: {_as_typed(values[key])}" for key in _HEADLINE_KEYS if key in values]
    others = [key for key in values if key not in (*_HEADLINE_KEYS, "schema")]
    return lines + ([f"+ also: {', '.join(others)}"] if others else [])


def _resource_lines(changes: list[Tree]) -> list[str]:
    lines = []
    for change in changes:
        lines.append(f"{_SIGNS.get(change['operation'], '~')} {change['resource']}")
        for key, (old, new) in change["keys"].items() if change["operation"] != "delete" else ():
            shown = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
            lines.append(f"    {key}: {shown[1] if old is None else ' -> '.join(shown)}")
    return lines


def show_changes(outcome: Outcome, values: Tree, *, verbose: bool) -> None:
    """`values` are the stack file's."""
    details = outcome.details
    lines = [f"! {name} {what}" for name, what in details["drift"].items()]
    lines += (
        _new_stack_lines(values)
        if outcome.summary == "to be created"
        else key_lines(details["stack_changes"])
    )
    for path, diff in details["file_changes"].items():
        lines += [f"~ {path}", *(f"    {printable(line.expandtabs(4))}" for line in diff)]
    if details["changes"] and not lines:
        lines.append(
            "The host or Pulumi's state does not match the stack file yet. For details, pass --verbose."
        )
    lines += details["interruptions"] + (_resource_lines(details["changes"]) if verbose else [])
    print(f"{outcome.stack}: {outcome.summary}", *(f"  {printable(line)}" for line in lines), sep="\n")
    show_notices(outcome)
