"""How an account with `egress` is told of its proxy."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from hermes_stacks.spec.stack import Stack

# The same for every account: each one's rules lead it to a proxy of its own.
PROXY_ADDRESS, PROXY_PORT = "169.254.31.28", 928
Endpoint = tuple[str, int]
"""An IP address, or "" for any of the host's own, and a TCP port."""


def is_address(host: str) -> bool:
    try:
        return "%" not in str(ip_address(host))
    except ValueError:
        return False


def host_and_port(url: str) -> tuple[str, int]:
    """The host is empty if the URL makes no sense."""
    try:
        parts = urlsplit(url)
        return (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return "", 0


def model_endpoint(stack: Stack) -> Endpoint | None:
    """Of a model that has no name for the proxy to allow."""
    host, port = host_and_port(stack.model.base_url) if stack.model and stack.model.base_url else ("", 0)
    if host == "localhost":
        return "", port
    return (host, port) if is_address(host) else None


def proxy_variables(stack: Stack) -> dict[str, str]:
    if not stack.account.egress:
        return {}
    proxy, model = f"http://{PROXY_ADDRESS}:{PROXY_PORT}", model_endpoint(stack)
    direct = dict.fromkeys(filter(None, ["localhost", "127.0.0.1", "::1", model and model[0]]))
    variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(direct)}
    # Programs disagree on the case.
    return variables | {name.upper(): value for name, value in variables.items()}
