"""Each resource's inputs, taken from the plan. They are stored in the state, so keys are only ever added."""

from dataclasses import asdict

from hermes_stacks.assets import roles_digest
from hermes_stacks.backends.base import Role, Target
from hermes_stacks.plan.planner import Plan
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout
from hermes_stacks.trees import Tree, map_scalars, merge


def _site(host: Host, layout: Layout, owner: str) -> Tree:
    site = {"host": host.model_dump(), "account": layout.account, "policy": layout.policy, "owner": owner}
    return {"site": merge({}, site)}


def _own_site(plan: Plan, owner: str) -> Tree:
    return _site(plan.stack.host, plan.layout, owner)


def _roles(roles: list[Role]) -> Tree:
    plain = [map_scalars(merge({}, asdict(role)), lambda value: value) for role in roles]  # no None, no tuple
    return {"roles": plain, "roles_digest": roles_digest(role.name for role in roles)}


def _target(plan: Plan) -> Target:
    assert plan.sandbox.target
    return plan.sandbox.target


def claim_inputs(plan: Plan, owner: str) -> Tree:
    layout, install = plan.layout, plan.stack.install
    workspace = {"workspace": layout.workspace} if "host-workspace" in plan.sandbox.guarantees else {}
    inputs = _own_site(plan, owner) | {
        "paths": {"home": layout.home, **workspace},
        "mounts": {f"mounts[{index}]": mount.source for index, mount in enumerate(plan.context.mounts)},
        "exclusive": [f"port {port}" for port in plan.stack.ports],
        # A dedicated account's folders come from its role.
        "own_folders": [] if layout.account else [layout.data, layout.tmp, *workspace.values()],
    }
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


def substrate_inputs(plan: Plan, owner: str) -> Tree:
    return _own_site(plan, owner) | _roles(plan.roles)


def target_substrate_inputs(plan: Plan, owner: str) -> Tree:
    target = _target(plan)
    return _site(target.host, target.layout, owner) | _roles(plan.target_roles)


def credential_inputs(plan: Plan, owner: str) -> Tree:
    return _own_site(plan, owner) | {
        "backend": plan.stack.backend,
        "variables": plan.sandbox.env,
        "exclusive": plan.stack.cloud.exclusive,
    }


def home_inputs(plan: Plan, owner: str) -> Tree:
    return _own_site(plan, owner) | {
        "name": plan.name,
        "home": plan.layout.home,
        "config": plan.config,
        "env": plan.env,
        "secret_env": plan.secret_env,
        "policy_files": plan.policy_files,
    }


def proof_inputs(plan: Plan, owner: str) -> Tree:
    layout = plan.layout
    stamped = [f"{layout.home}/config.yaml", f"{layout.home}/.env"]
    stamped += [f"{layout.policy}/{name}" for name in sorted(plan.policy_files)]
    return _own_site(plan, owner) | {
        "name": plan.name,
        "digests": dict(plan.context.digests),
        "stamped": stamped,
    }


def gateway_inputs(plan: Plan, owner: str) -> Tree:
    return _own_site(plan, owner) | {"home": plan.layout.home}
