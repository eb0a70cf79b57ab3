"""What an operation changes, in the stack file's own keys. The resources are shown only on request."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import yaml

from hermes_stacks.cli.fleet import Outcome
from hermes_stacks.errors import StackError, printable
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update.steps import described, possible_interruptions
from hermes_stacks.plan.changes import file_changes, stack_changes
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.engine_events import Operation
from hermes_stacks.resources.inputs import site_of
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree

_SIGNS = {"create": "+", "delete": "-"}
_HEADLINE_KEYS = ("backend", "host", "install", "image", "model", "gateway")


def _plan_in(inputs: Tree, home: str) -> StoredPlan | None:
    """Reads a plan from a generation's inputs. Returns None if a part is unknown, masked or missing."""
    try:
        stored = StoredPlan.model_validate(with_home(inputs, home))
        stored.plan()
    except ValueError:
        return None
    return stored


def _plans(operation: Operation) -> tuple[StoredPlan | None, StoredPlan | None]:
    home = operation.before.get("machine", {}).get("home", "/")
    return _plan_in(operation.before, home), _plan_in(operation.after, home)


def _only_the_claim_changes(operation: Operation, old: StoredPlan | None, new: StoredPlan | None) -> bool:
    """Returns whether the generation's plan, roles and secrets stay the same, with no drift.

    A preview still lists the generation when only the claim changes, since it depends on the claim.
    """
    same_code = operation.before.get("roles_digest") == operation.after.get("roles_digest")
    return bool(old and old == new and same_code and not (operation.drift or operation.new_secrets))


def with_forecast(operation: Operation, *, ask_host: bool) -> Operation:
    """Adds to a preview the steps that `up` would take, by what the host says now."""
    from hermes_stacks.operations.update.situation import forecast  # slow to import

    old, new = _plans(operation)
    before, update = operation.before, {}
    if ask_host and new and "machine" in before and not _only_the_claim_changes(operation, old, new):
        drifted = (name for variable, name in new.secret_env.items() if f".env {variable}" in operation.drift)
        with suppress(StackError, LookupError, ValueError):  # as when the engine does not know the host yet
            state = with_home(
                {"site": operation.after["site"], "machine": before["machine"]}, before["machine"]["home"]
            )
            desired = DesiredState(new, {}, before["machine"], before.get("target_machine"))
            update = described(forecast(site_of(state), desired, [*operation.new_secrets, *drifted]))
    return replace(operation, update=update)


def details_of(operation: Operation) -> Tree:
    """Returns the operation's part of the JSON output."""
    old, new = _plans(operation)
    details = {
        "changes": list(map(asdict, operation.changes)),
        "drift": operation.drift,
        "notices": operation.notices,
        "file_changes": file_changes(old, new) if old and new else {},
        "stack_changes": stack_changes(old, new, operation.new_secrets) if old and new else {},
        "steps": [],
        "interruptions": [],
    }
    if new and operation.before and not _only_the_claim_changes(operation, old, new):
        plan = new.plan()
        possible = possible_interruptions(
            has_gateway=bool(plan.stack.gateway), has_sandbox=bool(plan.sandbox.reset)
        )
        details["interruptions"] = possible
    return details | operation.update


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
    """Prints a stack's drift, changes, interruptions and notices. `values` are the stack file's."""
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
    lines += details["interruptions"]
    lines += [f"Steps: {', '.join(details['steps'])}."] if details["steps"] else []
    lines += _resource_lines(details["changes"]) if verbose else []
    print(f"{outcome.stack}: {outcome.summary}", *(f"  {printable(line)}" for line in lines), sep="\n")
    show_notices(outcome)
