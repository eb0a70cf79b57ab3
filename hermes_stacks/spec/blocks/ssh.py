from typing import Annotated

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.host import Address, HostField
from hermes_stacks.spec.text import Text, UserName, matching
from hermes_stacks.spec.units import Port


class Ssh(Section):
    target: HostField
    """The host that runs the commands, as you administer it. It has the form of `host`."""
    address: Address | None = None
    """The target as Hermes's host reaches it. Default: the host name that your own ssh uses."""
    port: Port | None = None
    """The target's port, as Hermes's host reaches it. Default: the port that your own ssh uses."""
    user: UserName | None = None
    """The account to create on the target. Default: `sandbox-STACK`, cut to 32 characters."""
    key: Annotated[Text, matching(r"[\w.-]{1,40}", "a label", "2 or 2027-01")] = "1"
    """A label for Hermes's key. Change it to replace the key."""
