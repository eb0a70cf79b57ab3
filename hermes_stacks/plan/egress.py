"""What an account must still reach once its network is closed."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.proxy import Endpoint, host_and_port, is_address, model_endpoint
from hermes_stacks.spec.stack import Stack

_PROVIDER_HOSTS = {
    "openrouter": "openrouter.ai",
    "anthropic": "api.anthropic.com",
    "openai-api": "api.openai.com",
    "gemini": "generativelanguage.googleapis.com",
    "deepseek": "api.deepseek.com",
    "xai": "api.x.ai",
    "nvidia": "integrate.api.nvidia.com",
}


def _model_host(stack: Stack) -> str | None:
    if not stack.model or model_endpoint(stack):
        return None
    url = stack.model.base_url
    return host_and_port(url)[0] if url else _PROVIDER_HOSTS.get(stack.model.provider)


def proxied_hosts(stack: Stack) -> list[str]:
    hosts = [*(stack.account.egress.allow if stack.account.egress else ()), _model_host(stack)]
    for platform in stack.gateway.platforms if stack.gateway else ():
        hosts += NEEDS[platform].hosts
    return sorted({host for host in hosts if host and host != "localhost"})


def direct_endpoints(stack: Stack, connects_to: tuple[tuple[str, int], ...]) -> list[Endpoint]:
    """Of Hermes's own account."""
    endpoints = [(host, port) for host, port in connects_to if is_address(host) and port]
    endpoints += [("", port) for port in stack.account.host_ports]
    return sorted({*endpoints, *filter(None, [model_endpoint(stack)])})


def problems(stack: Stack, sandbox: Sandbox) -> Iterator[Problem]:
    account, key = stack.account, "account.egress"
    platforms = stack.gateway.platforms if stack.gateway else {}
    if not account.egress or stack.is_cloud:  # a cloud backend refuses it itself
        return
    if not all(is_address(host) and port for host, port in sandbox.connects_to):
        yield Problem(
            key,
            "lets the account reach its SSH target at one address and port, without DNS",
            "set `ssh.address` to its IP address, and `ssh.port`",
        )
    for platform in sorted(name for name in platforms if NEEDS[name].without_proxy):
        yield Problem(
            f"gateway.{platform}",
            f"{NEEDS[platform].without_proxy} cannot go through the proxy of account.egress",
            "remove one of the two",
        )
    if "signal" in platforms and not (account.egress.allow or account.host_ports):
        yield Problem(
            f"{key}.allow",
            "must have the host of SIGNAL_HTTP_URL, which is secret",
            "list it, or its port in `account.host_ports` if it is on Hermes's host",
        )
    host = _model_host(stack)
    if host is not None and not HOST_NAME.fullmatch(host):
        yield Problem("model.base_url", "has no host that an allowlist can name", "write its host in ASCII")
    if stack.model and not (stack.model.base_url or host or account.egress.allow):
        yield Problem(
            f"{key}.allow", f"must have the hosts of {stack.model.provider}, which are not known", "list them"
        )
