"""The commands for what outlives `destroy`: the workspace and the agent's memory."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import StackName
from hermes_stacks.cli.selection import Selection
from hermes_stacks.cli.sharing import sort_leftovers
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.hosts import backups
from hermes_stacks.hosts.backups import Place
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims, running
from hermes_stacks.onhost import purge as remote_purge
from hermes_stacks.plan.planner import Plan, make_plan
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.spec.layout import with_home


def _load(name: str) -> tuple[Project, Plan]:
    project = Project.find()
    plan = make_plan(project.load(name, sources=False).context)
    ask_for_sudo([plan.context])
    return project, plan


def _places(name: str, *, must_be_up: bool) -> dict[str, Place]:
    """By what the hosts have on record, which an edited stack file cannot redirect."""
    project, plan = _load(name, sources=False)
    places = {}
    for host, layout in plan.hosts:
        site, facts = Site.of(host, layout, f"{project.name}/{name}").resolved()
        record = site.call(claims.record_of, site.policy, site.owner)
        if not record or (must_be_up and not record["active"]):
            raise StackError(f"{name} is not up on {host}. Run `hermes-stacks up {name}` first.")
        for kind, folder in record["paths"].items():
            scratch = with_home(layout.tmp, facts["home"])
            places["memory" if kind == "home" else kind] = Place(site, facts["python"], folder, scratch)
    return places


def backup(
    stack: StackName,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: STACK-TIME.tar, here.")] = None,
) -> None:
    """Save the workspace and the agent's memory, without secrets. The gateway keeps running."""
    path = out or Path(f"{stack}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar")
    places = _places(stack, must_be_up=False)
    for part in backups.back_up(stack, places, path):
        print(
            f"Files of the {part} kept changing while they were read, and may be saved half-written.",
            file=sys.stderr,
        )
    print(f"Saved the {' and the '.join(places)} to {path}")


def restore(
    stack: StackName,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="STACK", help="The other stack that the backup was made of."),
    ] = None,
) -> None:
    """Put a backup into a stack that is up, on any host. What is in the way is moved aside, never deleted."""
    parts = backups.parts_of(file, origin or stack)
    places = _places(stack, must_be_up=True)
    if missing := [part for part in parts if part not in places]:
        raise UsageError(
            f"The backup has a {missing[0]}, and {stack} has none on its host. Nothing was changed."
        )
    memory = places["memory"]
    site = memory.site
    was_running = bool(site.account) and site.call(running.gateway_state, site.policy) == "active"
    if was_running:
        site.call(running.stop_gateway, site.policy)
        print("The gateway is stopped until the restore has succeeded, or until `up`.", file=sys.stderr)
    for folder in backups.restore({part: places[part] for part in parts}, file):
        print(f"What was in the way is now in {folder}")
    if was_running:
        site.call(running.start_gateway, site.policy, memory.folder)
    print(f"Restored the {' and the '.join(parts)}.")


def purge(
    stack: StackName,
    confirm: Annotated[
        str | None, typer.Option(metavar="STACK", help="The stack's name again, in place of the question.")
    ] = None,
) -> None:
    """Delete a destroyed stack's workspace, memory and account for good."""
    from hermes_stacks.clouds import Leftover
    from hermes_stacks.clouds.account import CloudAccount

    project, plan = _load(stack)
    sites, doomed, kept = [], [], []
    for host, layout in plan.hosts:
        site, facts = Site.of(host, layout, f"{project.name}/{stack}").resolved()
        sites.append((site, data := with_home(layout.data, facts["home"])))
        folders = site.call(remote_purge.doomed, site.policy, site.owner, data)
        doomed += [f"{path} on {host}" for path in folders["delete"]]
        kept += [f"{path} on {host}, which is not this stack's alone" for path in folders["keep"]]
        if folders["keep"] and site.account:
            kept.append(f"the locked account {site.account} on {host}, whose files may be there")
    leftovers: list[Leftover] = []
    if plan.stack.is_cloud:
        cloud = CloudAccount(plan.stack.backend, plan.sandbox.env | PulumiStack(project, stack).secrets())
        leftovers, not_ours = sort_leftovers(cloud, sites[0][0], Selection([stack], False), stack)
        kept += not_ours
    terminal.print_list("This stays:", kept)
    terminal.print_list(
        "This will be deleted for good:", [*(left.description for left in leftovers), *doomed]
    )
    if not (doomed or leftovers):
        print(f"Nothing is left of {stack}.")
        return
    if (confirm or typer.prompt(f"\nType {stack} to go on")) != stack:
        raise UsageError("That is not the stack's name, so nothing was deleted.")
    for left in leftovers:  # first, since the evidence for them is in the home
        cloud.client.delete(left)
    for site, data in sites:
        site.call(remote_purge.purge, site.policy, site.owner, data)
    print(f"Purged {stack}.")
