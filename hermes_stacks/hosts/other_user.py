"""Reaches a Hermes that was set up by hand."""

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.system import machine
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host


def site_of_user(host: Host, user: str | None) -> StackHost:
    """Returns a `StackHost` for acting as `user`.

    It uses root only to become a user other than the login, which each function on the host does first.
    """
    site = StackHost(host, None, "", "")
    if not user or user == (login := site.call(existing.login)):
        return site
    if login != "root" and not site.call(machine.succeeds, ["sudo", "-n", "true"]):
        way = "Run `sudo -v` first" if host.is_local else f"Give it that, or log in as {user}"
        raise StackError(f"To act as {user} on {host}, {login} needs sudo without a password. {way}.")
    return StackHost(host, user, "", "")
