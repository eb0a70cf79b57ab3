"""A stack's site in Caddy, which the gateway's listeners and the dashboard share."""

from hermes_stacks.backends.base import Context, Role
from hermes_stacks.host_agent.protocol import dashboard_socket
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.trees import Tree


def is_public_name(domain: str) -> bool:
    """Returns whether a domain is public. Others get their certificate from Caddy's own authority."""
    return not domain.endswith((".localhost", ".local", ".internal", ".test", ".home.arpa"))


def site_roles(context: Context) -> list[Role]:
    stack, sites = context.stack, dict[str, list[Tree]]()
    for name, listener in stack.listeners.items():
        if listener.domain:
            sites.setdefault(listener.domain, []).append(
                {"path": NEEDS[name].path, "port": context.ports[name]}
            )
    if stack.dashboard and stack.dashboard.domain:
        route = {"path": "/*", "socket": dashboard_socket(context.layout.policy)}
        sites.setdefault(stack.dashboard.domain, []).append(route)
    domains = [
        {"name": name, "public": is_public_name(name), "routes": routes} for name, routes in sites.items()
    ]
    return [Role("hermes_site", {"name": context.name, "domains": domains})] if domains else []
