"""A plan from settings of which some are known only later."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi

from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.plan.planner import Plan, make_plan, problems
from hermes_stacks.project.loading import context_of, with_digests
from hermes_stacks.trees import Tree, map_scalars, scalars


def _host_stand_in(host: Any) -> Any:
    if not any(isinstance(item, pulumi.Output) for _, item in scalars(host)):
        return host
    return {"address": "pending.invalid", "sudo": host.get("sudo", True) if isinstance(host, dict) else True}


def shape_of(name: str, values: Tree) -> Plan:
    """Makes a provisional plan, to learn now which resources there will be.

    A plausible value stands in for each Output.
    """
    known = dict(values)
    if "host" in known:
        known["host"] = _host_stand_in(known["host"])
    if isinstance(known.get("ssh"), dict) and "target" in known["ssh"]:
        known["ssh"] = known["ssh"] | {"target": _host_stand_in(known["ssh"]["target"])}
    known = map_scalars(known, lambda item: "pending" if isinstance(item, pulumi.Output) else item)
    return make_plan(with_digests(context_of(name, known, Path.cwd())))


def resolved_plan(shape: Plan, values: Tree) -> Plan:
    try:
        context = context_of(shape.name, values, Path.cwd(), shape.context.digests)
        return make_plan(replace(context, files=shape.context.files))
    except StackError as error:
        raise pulumi.RunError(str(error)) from None


def _replanned(plan: Plan, key: str, value: object) -> Plan:
    if not (value and isinstance(value, str | dict)):
        return plan
    if isinstance(value, dict):  # the engine hands every number over as a float
        value = {name: int(number) for name, number in value.items() if isinstance(number, int | float)}
    context = replace(plan.context, **{key: value})  # type: ignore[arg-type]
    if found := problems(context):
        raise pulumi.RunError(f"The host has Hermes {context.hermes.version}.\n{InvalidStack(found)}")
    return make_plan(context)


def refined(plan: pulumi.Output[Plan], key: str, late: pulumi.Output[Any]) -> pulumi.Output[Plan]:
    """Plans again with the context's field `key` set to `late`.

    Until that value is known, a preview shows the plan without it.
    """
    return plan.apply(
        lambda known: late.apply(lambda value: _replanned(known, key, value), run_with_unknowns=True)
    )
