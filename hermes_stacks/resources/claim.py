"""The stack's claim on a host. It is made first and deleted last, so `destroy` also cleans up after a
first `up` that failed halfway, for which Pulumi would delete nothing."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.system.machine import Facts
from hermes_stacks.host_agent.update import claims, purge
from hermes_stacks.hosts import provisioner
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.drift import claim_drift, hermes_version, wall_obstacle
from hermes_stacks.operations.removal import take_down
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.inputs import site_of
from hermes_stacks.resources.provider import Provider, drifted
from hermes_stacks.spec.layout import policy_of, with_home
from hermes_stacks.trees import Tree


def _origin(inputs: Tree) -> str:
    from hermes_stacks.project.project import Project  # slow to import, and a refresh does without

    try:
        salt = Project.find().salt(inputs["urn"].split("::")[0].removeprefix("urn:pulumi:"))
    except StackError:
        salt = ""
    return claims.origin_of(salt or inputs.get("organization", ""))


def _refuse_stranding(inputs: Tree, before: Tree) -> None:
    for key, old, new in [
        ("account", before["site"].get("account"), inputs["site"].get("account")),
        ("home", before["paths"].get("home"), inputs["paths"].get("home")),
    ]:
        if old != new:
            raise StackError(claims.stranding(key, old, new))
    if (old := before["paths"].get("workspace")) != inputs["paths"].get("workspace"):
        warn(inputs["urn"], f"The workspace has moved. Its files stay in {old}.")


def _refuse_other_mode(site: StackHost, login_home: str, origin: str) -> None:
    """Refuses a stack that is up in the other account mode, which a lost state no longer says."""
    policy = policy_of(site.owner.partition("/")[2], dedicated=not site.account, login_home=login_home)
    found: Tree | None = None
    if replace(site, account=None).call(purge.existing, [policy]):
        with suppress(StackError):  # without root, a dedicated account's claim cannot be read
            asker = replace(site, account="root" if site.host.sudo and not site.account else None)
            found = asker.call(claims.record_of, policy, site.owner)
    with answer_of(site.host):
        if found and found.get("active") and found.get("origin") in (None, "", origin):
            raise StackError(printable(claims.stranding("account", found["account"], site.account)))


def claimed(inputs: Tree, facts: Facts, *, is_new: bool = True, for_a_move: bool = False) -> Tree:
    """Claims what the inputs name on the host that has these facts, and returns the resource's outputs."""
    inputs = with_home(inputs, facts["home"])
    site = site_of(inputs)
    wanted = {key: inputs[key] for key in ("paths", "mounts")}
    wanted["origin"] = _origin(inputs)
    if is_new and "home" in inputs["paths"]:
        _refuse_other_mode(site, facts["home"], wanted["origin"])
    wanted["exclusive"] = inputs["exclusive"] + inputs.get("scopes", [])
    ports = site.call(
        claims.claim,
        site.policy,
        wanted | {"owner": site.owner, "account": site.account, "pick": inputs.get("pick", [])},
        inputs["own_folders"],
        bool(not is_new or os.environ.get(provisioner.ADOPT)),
        for_a_move,
    )
    with answer_of(site.host):
        ports = {name: int(ports[name]) for name in inputs.get("pick", [])}
    found = {"hermes_version": hermes_version(site, inputs), "wall_obstacle": wall_obstacle(site, inputs)}
    return {"machine": facts, "ports": ports, **found}


def _facts_after_a_move(inputs: Tree, before: Tree) -> Facts | None:
    """Returns the facts of the host that the inputs name, if `move` has brought the stack there."""
    from hermes_stacks.operations.move import mark_on  # slow to import, and seldom needed

    with suppress(StackError):
        if (mark := mark_on(site_of(before))) and mark.side == "left":
            site, _ = replace(site_of(inputs), machine=mark.machine).resolved()
            with answer_of(site.host):
                is_there = (site.call(claims.record_of, site.policy, site.owner) or {}).get("active")
            return site.described() if is_there else None
    return None


class ClaimProvider(Provider):
    outputs = ("machine", "hermes_version", "ports", "wall_obstacle")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        show_progress(inputs["urn"], "Connecting")
        try:
            facts = replace(site_of(inputs), machine=before["machine"]["id"] if before else None).described()
        except StackError:
            is_elsewhere = before and site_of(before).host != site_of(inputs).host
            if not (before and is_elsewhere and (moved := _facts_after_a_move(inputs, before))):
                raise
            outputs = claimed(inputs, moved, is_new=False)
            self.remove(before, for_a_move=True)
            return outputs
        if before:
            _refuse_stranding(with_home(inputs, facts["home"]), before)
        return claimed(inputs, facts, is_new=not before)

    def observe(self, state: Tree) -> Tree:
        return drifted(claim_drift(site_of(state), state))

    def remove(self, state: Tree, *, for_a_move: bool = False) -> None:
        site, progress = site_of(state), partial(show_progress, state["urn"])
        for warning in take_down(site, state["machine"]["python"], progress, for_a_move=for_a_move):
            warn(state["urn"], warning)
