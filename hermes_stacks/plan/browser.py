"""The agent's browser: Chromium and agent-browser on Hermes's host, in a sandbox of their own."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role
from hermes_stacks.backends.network import network_filter
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.toolsets import REMOTE_BROWSER_SECRETS, REMOTE_BROWSER_SETTINGS
from hermes_stacks.hermes.versions import BROWSER_DRIVER, BROWSER_DRIVER_SHA256
from hermes_stacks.host_agent.broker.records import AUTHORITY
from hermes_stacks.host_agent.sandbox.browser import CHROMIUM
from hermes_stacks.spec.proxy import PROXY_PORT, proxy_variables
from hermes_stacks.spec.registries import address_of
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import MISSING, Tree, lookup


def asks_for_browser(stack: Stack) -> bool:
    """Returns whether the stack lists the toolset, has a sandbox, and names no browser elsewhere."""
    named = (lookup(stack.settings, ("browser", key)) for key in REMOTE_BROWSER_SETTINGS)
    is_remote = any(value not in (MISSING, "", "local") for value in named)
    is_remote |= any(name in stack.secrets for name in REMOTE_BROWSER_SECRETS)
    return "browser" in (stack.agent.toolsets or ()) and stack.has_sandbox and not is_remote


def has_browser(context: Context) -> bool:
    return asks_for_browser(context.stack) and context.has_wall


def _driver(context: Context) -> str:
    return f"{context.layout.software}/browser/{BROWSER_DRIVER_SHA256[:12]}/agent-browser"


def _network(context: Context) -> Tree:
    """Returns the filter of the browser's own network, which also hides its debugging port from the host."""
    found = network_filter(context)
    if not (found and context.stack.dedicated):
        return found
    # The account's firewall judges the networks. Its proxy has one of the host's addresses.
    ports = [*found["filter"]["host_ports"], *([PROXY_PORT] if context.stack.account.egress else [])]
    return {"filter": {"refused": [], "host_ports": sorted(set(ports))}}


def patch_policy(context: Context) -> Tree:
    guard = f"{context.layout.policy}/browser"
    return {"guard": guard, "is_filtered": bool(_network(context))} if has_browser(context) else {}


def policy_files(context: Context) -> dict[str, Tree]:
    if not has_browser(context):
        return {}
    proxy = proxy_variables(context.stack).get("https_proxy", "")
    policy = {
        "driver": _driver(context),
        "proxy": proxy,
        "authorities": [f"{context.layout.policy}/{AUTHORITY}"] if proxy and context.brokerage.routes else [],
        "network": True,
        **_network(context),
    }
    return {"browser": {"script": "host_agent.sandbox.browser"}, "browser.json": {"data": policy}}


def roles(context: Context) -> list[Role]:
    if not has_browser(context):
        return []
    variables = {
        "chromium": list(CHROMIUM),
        "driver": _driver(context),
        "url": address_of(BROWSER_DRIVER),
        "sha256": BROWSER_DRIVER_SHA256,
    }
    has_chromium = " || ".join(f"test -x {path}" for path in CHROMIUM)
    return [Role("hermes_browser", variables, needs_root_unless=("sh", "-c", has_chromium))]


def problems(context: Context) -> Iterator[Problem]:
    if not asks_for_browser(context.stack):
        return
    if context.stack.network == "none":
        fix = "set `network: open` and narrow it with `account.egress`, or remove the toolset"
        yield Problem("agent.toolsets", "`browser` would reach no site, since `network` is `none`", fix)
    if not context.has_wall:
        fix = "use a Linux host with bubblewrap, or name a browser elsewhere in `settings.browser.cdp_url`"
        yield Problem("agent.toolsets", "`browser` needs a sandbox, which this host cannot build", fix)
