"""The hosts and ports that a stack itself names. They stay reachable on the host and in private networks."""

import re
from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.hermes.providers import PROVIDERS, provider_named
from hermes_stacks.spec.images import registry_of
from hermes_stacks.spec.proxy import host_and_port, hosts_of_secrets, is_address, named_urls
from hermes_stacks.trees import scalars

_URL = re.compile(r"(https?|wss?|socks5h?)://\S+")
_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}")
_LM_STUDIO = "http://127.0.0.1:1234"  # Hermes's default for it
_CADDY_ADMIN_PORT = 2019


def _urls(context: Context) -> Iterator[str]:
    stack = context.stack
    yield from named_urls(stack).values()
    model = stack.model
    if model and not model.base_url and provider_named(model.provider) is PROVIDERS["lmstudio"]:
        yield _LM_STUDIO
    # A URL under `security` is one to block.
    settings = {key: value for key, value in stack.settings.items() if key != "security"}
    values = scalars([stack.daytona.api_url, settings, stack.docker.daemon_config.get("registry-mirrors")])
    yield from (value for _, value in values if isinstance(value, str) and _URL.fullmatch(value))
    image = context.image_reference
    if stack.backend == "docker" and image and (registry := registry_of(image)) != "docker.io":
        yield from (f"https://{registry}", f"http://{registry}")


def named_endpoints(context: Context) -> list[tuple[str, int]]:
    """Return each as a name or an address, and a TCP port. "" stands for the host itself."""
    found = {host_and_port(re.sub("^ws", "http", url)) for url in _urls(context)}
    found |= set(hosts_of_secrets(context.stack))
    valid = {(host, port) for host, port in found if is_address(host) or _NAME.fullmatch(host)}
    return sorted({("" if host in ("localhost", "0.0.0.0") else host, port) for host, port in valid})


def loopback_ports(context: Context) -> list[int]:
    """Return the ports whose programs we cannot tell to listen on loopback alone."""
    stack = context.stack
    ports = [_CADDY_ADMIN_PORT] if stack.domains else []
    if "teams" in stack.listeners and not (context.hermes.has("teams_host") or "TEAMS_HOST" in stack.secrets):
        ports.append(context.ports["teams"])
    return ports
