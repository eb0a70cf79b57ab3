"""Brings a host to a list of roles, taking away the roles that it no longer needs."""

from pathlib import Path

from hermes_stacks.assets import ROLES
from hermes_stacks.hosts.playbook import Played, Progress, Step, run_steps
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims, machine, running
from hermes_stacks.trees import Tree

ADOPT = "HERMES_STACKS_ADOPT"  # set, it lets a new stack file take over its namesake on a host
DEEP = "HERMES_STACKS_DEEP"  # set, it adds Ansible's check mode to a refresh


def _step(role: Tree) -> Step:
    uploads = {key: str(Path(role["variables"][key]).expanduser().resolve()) for key in role["uploads"]}
    return Step(role["name"], role["variables"] | uploads)


def _identity(role: Tree) -> tuple[str, ...]:
    return role["name"], *(role["variables"][key] for key in role["identified_by"])


def _uses_root(site: Site, roles: list[Tree]) -> bool:
    probes = [role["needs_root_unless"] for role in roles]
    return bool(site.account) or (site.host.sudo and site.call(machine.gets_root, probes))


def converge(site: Site, roles: list[Tree], python: str, progress: Progress) -> Played:
    """With no roles, this is the removal."""
    with site.host_lock(on_wait=lambda: progress("Waiting for another stack's playbook on this host")):
        site.call(running.withdraw, site.policy, site.account, reset="attempt")
        wanted = set(map(_identity, roles))
        applied = site.call(claims.applied_roles, site.policy)
        dropped = [role for role in applied if _identity(role) not in wanted]
        removable = (
            role for role in reversed(dropped) if (ROLES / role["name"] / "tasks/remove.yml").exists()
        )
        steps = [Step(role["name"], role["variables"], remove=True) for role in removable]
        steps += map(_step, roles)
        if not steps:
            return Played([], {}, [])
        site.call(claims.record_roles, site.policy, roles + dropped)
        outcome = run_steps(site, steps, python, progress, root=_uses_root(site, roles))
        site.call(claims.record_roles, site.policy, roles)
        return outcome


def rehearse(site: Site, roles: list[Tree], python: str) -> Played:
    """Ansible's check mode."""
    steps = list(map(_step, roles))
    return run_steps(site, steps, python, lambda _: None, root=_uses_root(site, roles), check=True)


def with_peer(roles: list[Tree], peer: Tree) -> list[Tree]:
    return [
        role | {"variables": role["variables"] | {key: peer[key] for key in role["from_peer"]}}
        for role in roles
    ]
