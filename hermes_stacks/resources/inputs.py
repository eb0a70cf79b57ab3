"""Each resource's inputs, taken from the plan. They are stored in the state, so keys are only ever added."""

import hashlib
from dataclasses import replace

from hermes_stacks.assets import role_digest
from hermes_stacks.backends.base import Context, Target
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.plan.planner import Plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout
from hermes_stacks.trees import Tree, merge


def _site(host: Host, layout: Layout, owner: str) -> Tree:
    site = {"host": host.model_dump(), "account": layout.account, "policy": layout.policy, "owner": owner}
    return {"site": merge({}, site)}


def site_of(state: Tree) -> StackHost:
    site, machine = state["site"], state.get("machine", {}).get("id")
    return StackHost(
        Host.model_validate(site["host"]), site.get("account"), site["policy"], site["owner"], machine
    )


def desired_state(state: Tree) -> DesiredState:
    """Reads a generation's inputs back."""
    plan = StoredPlan.model_validate(state)
    sources = list(plan.plan().stack.local_sources.values())
    return DesiredState(plan, state["secrets"], state["machine"], state.get("target_machine"), sources)


def with_claim(context: Context, claim: Tree) -> Context:
    """Adds what the claim found on the host, as the component does once those outputs are known."""
    return replace(
        context,
        host_version=None if context.stack.install else claim["hermes_version"] or None,
        wall_obstacle=claim["wall_obstacle"] if context.may_lack_wall else "",
        picked_ports=claim["ports"] if 0 in context.ports.values() else {},
    )


def _own_site(plan: Plan, owner: str) -> Tree:
    return _site(plan.stack.host, plan.layout, owner)


def _target(plan: Plan) -> Target:
    assert plan.sandbox.target
    return plan.sandbox.target


def claim_inputs(plan: Plan, owner: str) -> Tree:
    layout, install = plan.layout, plan.stack.install
    workspace = {"workspace": layout.workspace} if "host-workspace" in plan.sandbox.guarantees else {}
    inputs = _own_site(plan, owner) | {
        "paths": {"home": layout.home, **workspace},
        "mounts": {
            key.removesuffix(".source"): layout.expand(path)
            for key, (path, _) in plan.stack.shown_paths.items()
        },
        "exclusive": list(plan.stack.exclusive.values()),
        # A dedicated account's folders come from its role.
        "own_folders": [] if layout.account else [layout.data, layout.tmp, *workspace.values()],
    }
    if pick := [name for name, listener in plan.stack.listeners.items() if listener.port == "auto"]:
        inputs["pick"] = pick
    if plan.context.may_lack_wall:
        inputs["asks_for_wall"] = True
    if plan.stack.image and plan.stack.image.push:
        inputs["pushes"] = True  # so that a claim which lacks the host's architecture asks again
    return inputs | ({} if install and not install.existing else {"hermes_command": plan.hermes_command})


def target_claim_inputs(plan: Plan, owner: str) -> Tree:
    target = _target(plan)
    nothing_else: Tree = {"mounts": {}, "exclusive": [], "own_folders": []}
    return (
        _site(target.host, target.layout, owner)
        | {"paths": {"workspace": target.layout.workspace}}
        | nothing_else
    )


def credential_inputs(plan: Plan, owner: str) -> Tree:
    return _own_site(plan, owner) | {
        "backend": plan.stack.backend,
        "variables": plan.sandbox.env,
        "exclusive": plan.stack.cloud.exclusive,
    }


def generation_inputs(plan: Plan, owner: str, values: Tree) -> Tree:
    roles = [role_digest(role.name) for role in (*plan.roles, *plan.target_roles)]
    code = hashlib.sha256("".join(roles).encode()).hexdigest()[:16]
    # Each key is there from the start, though some get a value only later.
    stored = dict.fromkeys(StoredPlan.model_fields) | StoredPlan.of(plan, values).tree
    return _own_site(plan, owner) | stored | {"roles_digest": code}
