"""What lies between two plans, and what it costs a running agent."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hermes_stacks.assets import has_tasks
from hermes_stacks.backends.base import Role, Sandbox
from hermes_stacks.plan.planner import Plan
from hermes_stacks.plan.role_traits import traits_of
from hermes_stacks.plan.settings import FREE_TERMINAL_KEYS
from hermes_stacks.plan.stored import StoredPlan, replaced_secrets
from hermes_stacks.trees import Tree, leaves, lookup, merge


def stack_changes(old: StoredPlan, new: StoredPlan, secrets: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Returns the old and the new value of each changed key of the stack file.

    `secrets` names the secrets that have a new value.
    """

    def flat(plan: StoredPlan) -> Tree:
        values = plan.values
        values["secrets"] = dict.fromkeys(values["secrets"], "[secret]")
        return {".".join(path): value for path, value in leaves(values) if path != ("secrets",)}

    before, after = flat(old), flat(new)
    changes = {key: [before.get(key), after.get(key)] for key in {*before, *after}}
    changes = {key: both for key, both in changes.items() if both[0] != both[1]}
    for key in (key for key in old.digests if old.digests[key] != new.digests.get(key)):
        changes.setdefault(key, [before.get(key), "[other content]"])
    renewed = (*secrets, *replaced_secrets(old.values, new.values))
    for name in (name for name in renewed if f"secrets.{name}" in after):
        changes.setdefault(f"secrets.{name}", ["[secret]", "[another secret]"])
    return dict(sorted(changes.items()))


def _named_in(plan: StoredPlan) -> set[str]:
    return set(re.findall(r"\w+", json.dumps(plan.values | {"secrets": None})))


def _within_reach(plan: Plan) -> set[str]:
    return {*plan.secret_env.values(), *plan.stack.agent.credential_secrets} - {*plan.stand_ins}


def secrets_let_through(old: StoredPlan, new: StoredPlan) -> list[str]:
    """Lists the secrets that were kept from Hermes, and would reach it because their use was removed.

    Hermes gets each secret that nothing else claims, such as a git token once `agent.git` is gone.
    """
    left = (_named_in(old) - _named_in(new)) & set(old.values["secrets"])
    left &= _within_reach(new.plan())
    return sorted(name for name in left if name not in _within_reach(old.plan()))


def file_changes(old: StoredPlan, new: StoredPlan) -> dict[str, list[str]]:
    """Returns the lines of a diff for each of the agent's files that changes, by its path in the home."""
    before, after = ({file.path: file for file in plan.files} for plan in (old, new))
    changes = {}
    for path in sorted({*before, *after}):
        was, now = before.get(path), after.get(path)
        if not (was and now and (was.content, was.executable) == (now.content, now.executable)):
            texts = [file.text if file else "" for file in (was, now)]
            diff = list(difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), lineterm=""))[2:]
            is_text = not any(mark in text for text in texts for mark in "\0\ufffd")
            what = "changed" if was and now else "added" if now else "removed"
            changes[path] = diff if diff and is_text else [f"({what})"]
    return changes


def identity(role: Role) -> tuple[str, ...]:
    return role.name, *(role.variables[key] for key in role.identified_by)


def to_remove(applied: list[Role], wanted: list[Role]) -> list[Role]:
    kept = set(map(identity, wanted))
    return [role for role in applied if identity(role) not in kept and has_tasks(role.name, "remove")]


def _spares_the_agent(old: Tree | None, new: Role) -> bool:
    """Returns whether a role can be applied under a running agent.

    `old` has the variables that the role was last applied with.
    """
    if old and new.name == "hermes_firewall":
        before, after = (
            (each.get("broker"), "hosts" in each.get("proxy", {})) for each in (old, new.variables)
        )
        return before == after
    if old and new.name == "hermes_disk":
        return bool(old["size"] <= new.variables["size"] and old["folders"] == new.variables["folders"])
    return traits_of(new.name).live or (old or {}) == new.variables


def differ(applied: list[Role], planned: list[Role]) -> bool:
    """Returns whether two lists of roles differ, apart from the variables that the other host supplies."""

    def own(role: Role) -> tuple[str, Tree]:
        return role.name, {key: value for key, value in role.variables.items() if key not in role.from_peer}

    return list(map(own, applied)) != list(map(own, planned))


def needs_a_stop(applied: list[Role], wanted: list[Role]) -> bool:
    """Returns whether the agent must be stopped to go from the applied roles to the wanted ones."""
    before = {role.name: role.variables for role in applied}
    spared = all(_spares_the_agent(before.get(role.name), role) for role in wanted)
    return not (spared and all(traits_of(role.name).live_removal for role in to_remove(applied, wanted)))


def with_both_allowlists(applied: list[Role], wanted: list[Role]) -> list[Role]:
    """Returns the wanted roles, with the firewall also allowing what the applied one did.

    This covers the time in which the old agent still needs its hosts and ports, and the new one already does.
    """
    old = next((role.variables for role in applied if role.name == "hermes_firewall"), {})

    def widened(role: Role) -> Role:
        variables = role.variables
        for path in (("direct",), ("named",), ("own_ports",), ("loopback_ports",), ("proxy", "hosts")):
            ours, theirs = lookup(variables, path), lookup(old, path)
            if isinstance(ours, list) and isinstance(theirs, list):
                both: Any = [*ours, *(each for each in theirs if each not in ours)]
                for key in reversed(path):
                    both = {key: both}
                variables = merge(variables, both)
        return replace(role, variables=variables)

    return [widened(role) if role.name == "hermes_firewall" else role for role in wanted]


def sandbox_settings(config: Tree, policy_data: Mapping[str, Any], sandbox: Sandbox) -> Tree:
    """Picks all that the sandbox is made from, apart from the secrets that it is given."""
    terminal = config["terminal"] if isinstance(config.get("terminal"), dict) else {}
    own = {key: value for key, value in terminal.items() if key not in (*FREE_TERMINAL_KEYS, "timeout")}
    return {name: policy_data.get(name) for name in sandbox.policy_files if name.endswith(".json")} | {
        "terminal": own
    }


def planned_sandbox(plan: StoredPlan) -> Tree:
    data = {name: file["data"] for name, file in plan.policy_files.items() if "data" in file}
    return sandbox_settings(plan.config, data, plan.sandbox)
