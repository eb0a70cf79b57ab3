"""What an account must still reach once its network is closed."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from hermes_stacks.backends.base import Sandbox
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.providers import provider_named
from hermes_stacks.host_agent.broker.records import Route
from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.proxy import (
    Endpoint,
    endpoint_of,
    host_and_port,
    hosts_of_secrets,
    is_address,
    named_urls,
    unnamed_endpoints,
)
from hermes_stacks.spec.stack import Stack


def _provider_hosts(stack: Stack) -> list[str]:
    provider = provider_named(stack.model.provider) if stack.model and not stack.model.base_url else None
    return provider.hosts.split() if provider else []


def _named_hosts(stack: Stack) -> dict[str, str]:
    return {key: host_and_port(url)[0] for key, url in named_urls(stack).items() if not endpoint_of(url)}


def proxied_hosts(stack: Stack) -> list[str]:
    hosts = [*(stack.account.egress.hosts if stack.account.egress else ()), *_named_hosts(stack).values()]
    hosts += [host for host, _ in hosts_of_secrets(stack)]
    for platform in stack.gateway.names if stack.gateway else ():
        hosts += NEEDS[platform].hosts.split()
    return sorted({host for host in (*hosts, *_provider_hosts(stack)) if host and host != "localhost"})


def is_reachable(stack: Stack, route: Route) -> bool:
    """Returns whether the account may reach a route. A key alone does not put its host on the allowlist."""
    host = route.host.replace("*", "any")
    return (
        not stack.account.egress
        or bool(route.listener)
        or any(fnmatchcase(host, p) for p in proxied_hosts(stack))
    )


def direct_endpoints(stack: Stack, connects_to: tuple[tuple[str, int], ...]) -> list[Endpoint]:
    """Lists the addresses and ports that Hermes's own account reaches without the proxy."""
    endpoints = [(host, port) for host, port in connects_to if is_address(host) and port]
    endpoints += [("", port) for port in stack.account.host_ports]
    return sorted({*endpoints, *unnamed_endpoints(stack)})


def problems(stack: Stack, sandbox: Sandbox) -> Iterator[Problem]:
    account, key = stack.account, "account.egress"
    platforms = stack.gateway.names if stack.gateway else []
    if not account.egress or stack.is_cloud:  # a cloud backend refuses it itself
        return
    if "apt" in account.egress.packages and stack.backend != "docker":
        message = f"has `apt`, but commands on {stack.backend} cannot install the system's packages"
        yield ValidationWarning(f"{key}.packages", message, "put them into the image, or on the host")
    if not all(is_address(host) and port for host, port in sandbox.connects_to):
        yield Problem(
            key,
            "blocks DNS, so it needs the SSH target's IP address and port",
            "set `ssh.address` to its IP address, and `ssh.port`",
        )
    for platform in sorted(name for name in platforms if NEEDS[name].without_proxy):
        yield Problem(
            f"gateway.{platform}",
            f"{NEEDS[platform].without_proxy} cannot go through the proxy of account.egress",
            "remove one of the two",
        )
    for platform in (
        name for name in platforms if NEEDS[name].server and not (account.egress.allow or account.host_ports)
    ):
        yield Problem(
            f"{key}.allow",
            f"must have the host of {NEEDS[platform].server}, which cannot be added for you because it is a "
            "secret",
            "list it, or its port in `account.host_ports` if it is on Hermes's host",
        )
    for url in (url for url, host in _named_hosts(stack).items() if not HOST_NAME.fullmatch(host)):
        yield Problem(url, "has no host that an allowlist can name", "write its host in ASCII")
    if stack.model and not (stack.model.base_url or _provider_hosts(stack) or account.egress.allow):
        yield Problem(
            f"{key}.allow",
            f"must have the hosts of {stack.model.provider}, which hermes-stacks does not know",
            "list them",
        )
