"""The filter in a sandbox's own network namespace, for where no account's firewall covers it."""

from hermes_stacks.backends.base import Context
from hermes_stacks.spec.network import UNFILTERED, refused_networks
from hermes_stacks.trees import Tree


def network_filter(context: Context) -> Tree:
    """Return the part of a guard's policy that host_agent/sandbox/network_rules.py reads."""
    stack = context.stack
    if UNFILTERED in stack.private_networks or context.wall_obstacle == "system":  # only Linux has nftables
        return {}
    refused, ports = refused_networks(stack.private_networks), sorted(set(stack.account.host_ports))
    return {"filter": {"refused": refused, "host_ports": ports}}


def is_past_the_firewall(context: Context) -> bool:
    """Tell whether commands have a network that is not a dedicated account's."""
    stack = context.stack
    if stack.network == "none" or stack.is_cloud or stack.backend == "ssh":
        return False
    return not stack.dedicated or (stack.backend == "docker" and stack.docker.is_roots)


def filter_for_commands(context: Context) -> Tree:
    return network_filter(context) if is_past_the_firewall(context) else {}
