"""What a stack needs in order to filter its sandboxes' own networks, and what it says of its network."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.backends.network import is_past_the_firewall, network_filter
from hermes_stacks.errors import Problem
from hermes_stacks.plan.browser import has_browser
from hermes_stacks.spec.network import UNFILTERED
from hermes_stacks.trees import Tree


def commands_filter(sandbox: Sandbox) -> Tree:
    """Return the filter that the sandbox's guard applies. It is empty where there is none."""
    return dict(sandbox.policy_files.get(f"{sandbox.guard}.json", {}).get("data", {}).get("filter", {}))


def roles(context: Context, sandbox: Sandbox, *, has_sidecars: bool) -> list[Role]:
    stack = context.stack
    for_sidecars = has_sidecars and context.has_wall and not stack.dedicated and bool(network_filter(context))
    for_sidecars |= has_browser(context) and bool(network_filter(context))
    if not (for_sidecars or commands_filter(sandbox)):
        return []
    needs_slirp = for_sidecars or stack.backend != "docker"
    test = "PATH=$PATH:/usr/sbin:/sbin; command -v nft" + (
        " && command -v slirp4netns" if needs_slirp else ""
    )
    return [Role("hermes_sandbox_network", {"slirp": needs_slirp}, needs_root_unless=("sh", "-c", test))]


def problems(context: Context) -> Iterator[Problem]:
    stack = context.stack
    if UNFILTERED not in stack.private_networks:
        return
    if len(stack.private_networks) > 1:
        yield Problem(
            "private_networks", f"`{UNFILTERED}` leaves the rest without effect", "write one of them"
        )
    elif stack.dedicated and not is_past_the_firewall(context):
        yield Problem("private_networks", "a dedicated account is always filtered", "list the networks")


def exposures(context: Context, sandbox: Sandbox) -> Iterator[str]:
    stack = context.stack
    listed = [each for each in stack.private_networks if each != UNFILTERED]
    if context.has_wall and not stack.dedicated and UNFILTERED in stack.private_networks:
        yield "The network of scheduled scripts, hooks and MCP servers is not filtered."
    if has_browser(context) and not network_filter(context):
        yield "The browser's network is not filtered, and any user of the host can take over the browser."
    if stack.network == "none":
        return
    if stack.account.egress:
        yield "Commands can send what they read to every host on the allowlist."
    elif is_past_the_firewall(context) and not commands_filter(sandbox):
        yield (
            "The network is open and NOT FILTERED: commands reach the internet, the host's own services, "
            "private networks and a cloud's metadata service."
        )
    else:
        yield "The network is open: commands can send what they read to the internet."
        ports = [f"the host's port {port}" for port in stack.account.host_ports]
        if (listed or ports) and not stack.is_cloud:
            yield f"Commands can also reach {', '.join([*listed, *ports])}."
