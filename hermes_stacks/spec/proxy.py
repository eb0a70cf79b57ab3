"""How an account with `egress` or a broker is told of its proxy."""

import zlib
from ipaddress import ip_address
from urllib.parse import urlsplit

from hermes_stacks.host_agent.launcher.authorities import BUNDLE_VARIABLES
from hermes_stacks.spec.stack import Stack

# The same for every account: each one's rules lead it to a proxy of its own.
PROXY_ADDRESS, PROXY_PORT = "169.254.31.28", 928
# Bash is the one program that every sandbox has. The proxy's headers end with a line of one character.
# ssh ends only the foreground's process, and the other would hold an SSH target's session open.
_TUNNEL = (
    f"exec 3<>/dev/tcp/{PROXY_ADDRESS}/{PROXY_PORT}; echo CONNECT $0 HTTP/1.0 >&3; echo >&3; "
    "read -r _ status _ <&3; [ $status = 200 ] || "
    "{ echo The proxy of account.egress answered $status for $0 >&2; exit 1; }; "
    "while read -r line <&3 && [[ $line == ??* ]]; do :; done; cat <&0 >&3 & exec cat <&3"
)
SSH_THROUGH_PROXY = """ssh -o 'ProxyCommand=bash -c "$EGRESS_TUNNEL" %h:%p'"""
Endpoint = tuple[str, int]
"""An IP address, or "" for any of the host's own, and a TCP port."""


def tunnel_end(name: str) -> tuple[str, int]:
    """Returns where the tunnel to a stack's broker listens on its SSH target."""
    number = zlib.crc32(name.encode())
    return f"127.62.{number >> 8 & 255}.{number & 255}", 20000 + (number >> 16) % 10000


def is_address(host: str) -> bool:
    try:
        return "%" not in str(ip_address(host))
    except ValueError:
        return False


_USUAL_PORTS = {"https": 443, "ssh": 22, "socks5": 1080, "socks5h": 1080}


def host_and_port(url: str) -> tuple[str, int]:
    """Returns a URL's host and port. The host is empty if the URL is malformed."""
    try:
        parts = urlsplit(url)
        return (parts.hostname or "").rstrip("."), parts.port or _USUAL_PORTS.get(parts.scheme, 80)
    except ValueError:
        return "", 0


def named_urls(stack: Stack) -> dict[str, str]:
    """Returns the URLs of the model and the MCP servers, by their key."""
    urls = {"model.base_url": stack.model.base_url if stack.model else None}
    urls |= {f"agent.mcp.{name}.url": server.url for name, server in stack.agent.mcp.items()}
    return {key: url for key, url in urls.items() if url}


def hosts_of_secrets(stack: Stack) -> list[tuple[str, int]]:
    """Lists each host and port that a `for` or `agent.git` names."""
    urls = [f"https://{host}" for reference in stack.limited_secrets.values() for host in reference.hosts]
    return [*map(host_and_port, urls), *git_servers(stack)]


def git_servers(stack: Stack) -> list[tuple[str, int]]:
    return list(map(host_and_port, stack.agent.git.urls if stack.agent.git else ()))


def endpoint_of(url: str) -> Endpoint | None:
    """Returns the endpoint of a URL whose host is `localhost` or an IP address, and otherwise None.

    Such a URL has no name for the proxy to allow.
    """
    host, port = host_and_port(url)
    if host == "localhost":
        return "", port
    return (host, port) if is_address(host) else None


def unnamed_endpoints(stack: Stack) -> list[Endpoint]:
    return list(filter(None, map(endpoint_of, named_urls(stack).values())))


def _to_the_proxy(stack: Stack) -> dict[str, str]:
    proxy, addresses = f"http://{PROXY_ADDRESS}:{PROXY_PORT}", (host for host, _ in unnamed_endpoints(stack))
    direct = dict.fromkeys(filter(None, ["localhost", "127.0.0.1", "::1", *addresses]))
    variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(direct)}
    # Programs disagree on the case.
    return variables | {name.upper(): value for name, value in variables.items()}


def proxy_variables(stack: Stack) -> dict[str, str]:
    """Returns the variables without which nothing gets out of an account with `egress`."""
    return _to_the_proxy(stack) if stack.account.egress else {}


def broker_variables(stack: Stack, authorities: str) -> dict[str, str]:
    """Returns the variables that lead a program to the proxy, and have it trust the broker."""
    return _to_the_proxy(stack) | dict.fromkeys(BUNDLE_VARIABLES, authorities) | {"NODE_USE_ENV_PROXY": "1"}


def egress_variables(stack: Stack) -> dict[str, str]:
    """Returns the proxy's variables, with a way through it for git's ssh."""
    if not stack.account.egress:
        return {}
    for_ssh = {"EGRESS_TUNNEL": _TUNNEL}
    if not (stack.agent.git and stack.agent.git.ssh):  # which has a command of its own
        for_ssh["GIT_SSH_COMMAND"] = SSH_THROUGH_PROXY
    return proxy_variables(stack) | {name: value for name, value in for_ssh.items() if name not in stack.env}
