"""Each resource's inputs, taken from the plan. They are stored in the state, so keys are only ever added."""

from dataclasses import asdict
from functools import cache

from hermes_stacks.assets import ROLES, content_digest
from hermes_stacks.backends.plan import Plan
from hermes_stacks.trees import Tree, map_scalars, merge


@cache
def _roles_digest() -> str:
    return content_digest(ROLES)


def _site(plan: Plan, owner: str) -> Tree:
    layout = plan.layout
    site = {"host": plan.stack.host.model_dump(), "account": layout.account, "policy": layout.policy, "owner": owner}
    return {"site": merge({}, site)}


def claim_inputs(plan: Plan, owner: str) -> Tree:
    layout, install = plan.layout, plan.stack.install
    workspace = {"workspace": layout.workspace} if "host-workspace" in plan.sandbox.guarantees else {}
    inputs = _site(plan, owner) | {
        "paths": {"home": layout.home, **workspace},
        "mounts": {f"mounts[{index}]": mount.source for index, mount in enumerate(plan.context.mounts)},
        "ports": [],
        # A dedicated account's folders come from its role.
        "own_folders": [] if layout.account else [layout.data, layout.tmp, *workspace.values()],
    }
    return inputs | ({} if install and not install.existing else {"hermes_command": plan.hermes_command})


def role_inputs(plan: Plan) -> list[Tree]:
    return [map_scalars(merge({}, asdict(role)), lambda value: value) for role in plan.roles]


def substrate_inputs(plan: Plan, owner: str) -> Tree:
    return _site(plan, owner) | {"roles": role_inputs(plan), "roles_digest": _roles_digest()}


def home_inputs(plan: Plan, owner: str) -> Tree:
    return _site(plan, owner) | {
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
    return _site(plan, owner) | {"name": plan.name, "digests": dict(plan.context.digests), "stamped": stamped}
