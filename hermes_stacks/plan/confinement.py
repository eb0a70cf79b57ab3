"""What holds for all that a dedicated account runs: its firewall, its limits and its isolation."""

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.broker.records import PORT as BROKER_PORT
from hermes_stacks.host_agent.broker.records import Route
from hermes_stacks.plan import egress
from hermes_stacks.spec.layout import Layout
from hermes_stacks.spec.network import UNFILTERED, refused_networks
from hermes_stacks.spec.proxy import PROXY_ADDRESS, PROXY_PORT, is_address, proxy_variables
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree

# Below these, the account's own session or the file system would not even start.
_SMALLEST = {"memory": (64, "64MiB"), "processes": (16, "16"), "disk": (64, "64MiB")}


@dataclass(frozen=True)
class Confined:
    """One dedicated account, on Hermes's host or on a target."""

    layout: Layout
    has_workspace: bool
    has_engine: bool = False
    allowed_hosts: list[str] | None = None
    connects_to: tuple[tuple[str, int], ...] = ()
    own_ports: tuple[int, ...] = ()
    """The ports of the stack's own listeners, on loopback."""
    named: tuple[tuple[str, int], ...] = ()
    """The hosts and ports that the stack itself names for this account."""
    loopback_ports: tuple[int, ...] = ()
    """The ports of programs that may listen on every address, and should be reachable only on loopback."""
    brokered: tuple[Route, ...] = ()
    tunnel: tuple[str, int] | None = None
    """Where the broker is reached from a target."""


def allowed_hosts(context: Context, sandbox: Sandbox) -> list[str] | None:
    """Lists what the account may reach, or returns None without `account.egress`.

    First come the names that the proxy allows, then `ADDRESS port N` for what is reached without it.
    """
    stack = context.stack
    if not stack.account.egress:
        return None
    direct = egress.direct_endpoints(stack, sandbox.connects_to)
    return egress.proxied_hosts(stack) + [f"{host or 'localhost'} port {port}" for host, port in direct]


def needs_session(stack: Stack) -> bool:
    """Returns whether the account needs a session, which it does if its slice has limits.

    `enter` joins the slice through that session.
    """
    limits = stack.account.limits
    return bool(limits.cpus or limits.memory or limits.processes)


def capped_folders(layout: Layout, *, has_workspace: bool, has_engine: bool) -> dict[str, str]:
    if not has_workspace:
        return {}
    folders = {"workspace": layout.workspace}
    folders |= {"engine": layout.engine} if has_engine else {}
    # Hermes keeps what commands write outside the workspace here, a container's /root for one.
    return folders | ({"sandboxes": f"{layout.home}/sandboxes"} if layout.home else {})


def _firewall(stack: Stack, confined: Confined) -> Role:
    account = stack.account
    layout = confined.layout
    on_host = [("", port) for port in stack.account.host_ports]
    named = [(host, port) for host, port in confined.named if host and not is_address(host)]
    if account.egress:
        direct = egress.direct_endpoints(stack, confined.connects_to) if layout.home else on_host
    else:
        direct = sorted({*on_host, *confined.named} - {*named})
    variables: Tree = {
        "account": layout.account,
        "policy": layout.policy,
        "refused": refused_networks([each for each in stack.private_networks if each != UNFILTERED]),
        "direct": [{"address": address, "port": port} for address, port in direct],
        "named": [{"host": host, "port": port} for host, port in named],
        "own_ports": list(confined.own_ports) if account.isolated else [],
        "loopback_ports": list(confined.loopback_ports),
    }
    if routes := confined.brokered:
        endpoints = [{"host": each.host, "port": each.port, "listener": each.listener} for each in routes]
        variables["broker"] = {"port": BROKER_PORT, "routes": endpoints}
        variables["broker"] |= dict(zip(("address", "port"), confined.tunnel or (), strict=False))
        variables["proxy"] = {"address": PROXY_ADDRESS, "port": PROXY_PORT}
    if account.egress:
        hosts = [host for host in confined.allowed_hosts or () if " port " not in host]
        variables["proxy"] = {"address": PROXY_ADDRESS, "port": PROXY_PORT, "hosts": hosts}
        return Role("hermes_firewall", variables)
    from_peer = []
    for host, port in confined.connects_to:  # what the stack leaves open, ssh_config decides
        target = {"hostname": host, "port": port}
        variables |= {key: value for key, value in target.items() if value}
        from_peer += [key for key, value in target.items() if not value]
    return Role("hermes_firewall", variables, from_peer=tuple(from_peer))


def confinement_roles(stack: Stack, confined: Confined) -> list[Role]:
    account, limits, layout = stack.account, stack.account.limits, confined.layout
    own = {"account": layout.account, "policy": layout.policy}
    roles = []
    if needs_session(stack):
        amounts = {
            "cpu_percent": round((limits.cpus or 0) * 100),
            "memory": limits.memory or 0,
            "processes": limits.processes or 0,
        }
        roles.append(Role("hermes_limits", {"account": layout.account, **amounts}))
    if account.isolated:
        roles.append(Role("hermes_hidepid"))
    roles.append(_firewall(stack, confined))
    folders = capped_folders(layout, has_workspace=confined.has_workspace, has_engine=confined.has_engine)
    if limits.disk and folders:
        roles.append(
            Role("hermes_disk", {**own, "data": layout.data, "size": limits.disk, "folders": folders})
        )
    return roles


def confinement_problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    stack, account = context.stack, context.stack.account
    asked = {
        "limits": needs_session(stack) or account.limits.disk,
        "egress": account.egress,
        "isolated": account.isolated,
    }
    for key in (key for key, value in asked.items() if value and not stack.dedicated):
        yield Problem(f"account.{key}", "would confine your own account", "add `account: {mode: dedicated}`")
    for key, (smallest, text) in _SMALLEST.items():
        if 0 < (getattr(account.limits, key) or 0) < smallest:
            yield Problem(f"account.limits.{key}", "is too little to start with", f"give at least {text}")
    for name in sorted(stack.env.keys() & proxy_variables(stack).keys()):
        yield Problem(f"env.{name}", "is set by account.egress", "remove it")
    for name in sorted(stack.secrets.keys() & proxy_variables(stack).keys()):
        yield Problem(f"secrets.{name}", "is set by account.egress", "remove it")
    if account.limits.disk and stack.is_cloud:
        yield Problem(
            "account.limits.disk", f"{stack.backend} keeps the workspace on its own machines", "remove it"
        )
    yield from egress.problems(stack, sandbox)
