"""Deletes what `destroy` keeps, on the hosts and at a provider."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from hermes_stacks.host_agent.update import purge
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.deployed import DeployedStack, HostDeployment
from hermes_stacks.operations.sharing import other_users
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.spec.account import Account
from hermes_stacks.spec.layout import Layout, layout_of, with_home


@dataclass
class Remains:
    paths_to_purge: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Each with the reason why it stays."""
    deletions: list[Callable[[], None]] = field(default_factory=list)

    def delete(self) -> None:
        for deletion in self.deletions:
            deletion()


def _on_host(deployment: HostDeployment) -> Remains:
    deployment.refuse_stranded(purging=True)
    site = deployment.site
    folders = site.call(purge.paths_to_purge, site.policy, site.owner, deployment.data)
    kept = [f"{path} on {site.host}, which is not this stack's alone" for path in folders["keep"]]
    if kept and site.account:
        kept.append(f"the locked account {site.account} on {site.host}, whose files may be there")
    paths_to_purge = [f"{path} on {site.host}" for path in folders["delete"]]
    return Remains(
        paths_to_purge, kept, [lambda: site.call(purge.purge, site.policy, site.owner, deployment.data)]
    )


def _unrecorded(deployed: DeployedStack) -> Remains:
    """Lists what purge keeps because it is not on record for this stack.

    That is anything in its usual places without a record, its files in the other account mode, and snapshots.
    """
    stack, site = deployed.context.stack, deployed.hermes.site
    login = replace(site, account=None)
    home, kept = login.facts()["home"], []
    mode = "current" if stack.dedicated else "dedicated"
    other = layout_of(
        deployed.name, stack.model_copy(update={"account": Account.model_validate({"mode": mode})})
    )

    def found(asker: StackHost, layout: Layout) -> list[str]:
        places = with_home([layout.policy, layout.data, layout.home, layout.workspace], home)
        return asker.call(purge.existing, places)

    if with_home(other.policy, home) in (theirs := found(login, other)):
        reason = f"which a stack of this name has with `account.mode: {mode}`. To purge that, set that mode"
        kept += [f"{path} on {site.host}, {reason}" for path in theirs]
    if not deployed.hermes.claim:
        ours = (path for path in found(site, deployed.context.layout) if path not in theirs)
        kept += [f"{path} on {site.host}, which is not on record as this stack's" for path in ours]
    if stack.backup:
        kept.append(f"any snapshots in {stack.backup.repository}")
    return Remains(kept=kept)


def _at_provider(deployed: DeployedStack) -> Remains:
    from hermes_stacks.clouds.account import CloudAccount
    from hermes_stacks.clouds.errors import RefusedError  # httpx is slow to import

    stack, engine = deployed.context.stack, PulumiStack(deployed.project, deployed.name)
    if engine.has_resources():
        return Remains(kept=[f"whatever is at the provider, since {deployed.name} is up on another host"])
    # All by the stack file, since `exclusive` decides whether the sandboxes of others are deleted.
    cloud, kept = CloudAccount(stack.backend, make_plan(deployed.context).sandbox.env | engine.secrets()), []
    try:
        scopes = cloud.scopes(cloud.client.validate()) if stack.cloud.exclusive else []
        for other, scope in other_users(deployed.project, deployed.context, scopes):
            reason = f"which is up in {scope} too" if scope else "whose state cannot be read"
            kept.append(f"whatever may be {other}'s, {reason}")
        found = cloud.leftovers(deployed.hermes.site, exclusive=stack.cloud.exclusive and not kept)
    except RefusedError as error:  # revoking the credential is a usual step of offboarding
        return Remains(kept=[f"whatever is at the provider, which could not be listed. {error}"])
    ours = [left for left in found if left.ours]
    return Remains(
        [left.description for left in ours],
        kept + [f"{left.description}: {left.reason}" for left in found if not left.ours],
        [partial(cloud.client.delete, left) for left in ours],
    )


def remains_of(deployed: DeployedStack) -> Remains:
    """Lists what purge would delete and keep, and changes nothing. Refuses a stack that is still up."""
    parts = [_on_host(deployment) for deployment in deployed.deployments] + [_unrecorded(deployed)]
    if deployed.context.stack.is_cloud:
        parts.insert(0, _at_provider(deployed))  # deleted first, since the evidence for it is in the home
    return Remains(
        [line for part in parts for line in part.paths_to_purge],
        [line for part in parts for line in part.kept],
        [deletion for part in parts for deletion in part.deletions],
    )
