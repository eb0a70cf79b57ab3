"""Takes a stack's secrets, access and services off one host. Its data stays."""

from collections.abc import Callable

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.update import claims, home
from hermes_stacks.hosts.generation import Prepared
from hermes_stacks.hosts.provisioner import Provisioner
from hermes_stacks.hosts.stack_host import StackHost


def take_down(
    site: StackHost, python: str, progress: Callable[[str], None], *, for_a_move: bool
) -> list[str]:
    """Returns warnings. Only `for_a_move` does it touch a host that is in the middle of one."""
    if not site.call(claims.record_of, site.policy, site.owner):
        return [f"{site.host} has no record of this stack, so nothing was removed there."]
    doubtful = site.call(home.remove, site.policy, site.owner, for_a_move)
    Provisioner(site, python, progress).converge([], Prepared(), Prepared())
    site.call(claims.release, site.policy, site.owner)
    warning = f"These may hold credentials, and stay until `purge`: {printable(', '.join(doubtful))}"
    return [warning] if doubtful else []
