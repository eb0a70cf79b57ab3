"""The roles that make a dedicated account, on Hermes's host and on a target alike."""

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.plan import git
from hermes_stacks.plan.confinement import Confined, allowed_hosts, confinement_roles, needs_session
from hermes_stacks.plan.endpoints import loopback_ports, named_endpoints
from hermes_stacks.spec.proxy import git_servers, tunnel_end
from hermes_stacks.trees import Tree


def _roles(context: Context, confined: Confined, more: Tree, *, session: bool) -> list[Role]:
    layout = confined.layout
    folders = {"data": layout.data, "policy": layout.policy, "hermes_home": layout.home}
    folders |= {"workspace": layout.workspace} if confined.has_workspace else {}
    roles = [Role("hermes_account", {"name": layout.account, **folders, **more})]
    if session or needs_session(context.stack):
        roles.append(Role("hermes_session", {"account": layout.account}))
    return roles + confinement_roles(context.stack, confined)


def account_roles(context: Context, sandbox: Sandbox) -> list[Role]:
    if not context.layout.account:
        return []
    confined = Confined(
        layout=context.layout,
        has_workspace="host-workspace" in sandbox.guarantees,
        has_engine=sandbox.engine,
        allowed_hosts=allowed_hosts(context, sandbox),
        connects_to=sandbox.connects_to,
        own_ports=tuple(context.ports.values()),
        named=tuple(named_endpoints(context)),
        loopback_ports=tuple(loopback_ports(context)),
        brokered=tuple(context.brokerage.routes),
    )
    more = {"groups": list(sandbox.account_groups), "owns_hermes_home": True}
    has_unit = bool(context.stack.gateway or context.stack.dashboard)  # which runs in the account's slice
    return _roles(context, confined, more, session=sandbox.session or has_unit)


def target_roles(context: Context, sandbox: Sandbox) -> list[Role]:
    if not (target := sandbox.target):
        return []
    egress, routes = context.stack.account.egress, context.brokerage.for_commands
    endpoints = dict.fromkeys([*((route.host, route.port) for route in routes), *git_servers(context.stack)])
    confined = Confined(
        target.layout,
        has_workspace=True,
        allowed_hosts=sorted({*egress.hosts, *(host for host, _ in endpoints)}) if egress else None,
        named=tuple((host, port) for host, port in endpoints if "*" not in host),
        brokered=tuple(routes),
        tunnel=tunnel_end(context.name),
    )
    account = _roles(context, confined, {"shell": "/bin/bash"}, session=False)
    return [*account, *target.roles, *git.roles(context, runs_commands=True)]
