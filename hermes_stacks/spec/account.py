"""The Unix account that runs Hermes, and what confines all of it."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hermes_stacks.spec.base import Section, one_of
from hermes_stacks.spec.registries import REGISTRIES, Registry, hosts_of
from hermes_stacks.spec.sandbox import Limits, LimitsField
from hermes_stacks.spec.text import Text, UserName, matching
from hermes_stacks.spec.units import Port

HOST_NAME = re.compile(r"([a-z0-9-]{1,63}\.)*[a-z][a-z0-9-]{0,62}")
_HostPattern = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).lower()),
    matching(rf"(\*\.)?{HOST_NAME.pattern}", "a host name", "example.com or *.example.com"),
]


class Egress(Section):
    allow: list[_HostPattern] = []
    """Host names that the account may reach. Those of the model, the platforms and git are added."""
    packages: list[Annotated[Registry, one_of(*REGISTRIES, aliases={"pip": "pypi"})]] = []
    """Public registries to install from: `pypi`, `npm`, or `apt` for Debian's and Ubuntu's mirrors."""

    @property
    def hosts(self) -> list[str]:
        return [*self.allow, *(host for registry in self.packages for host in hosts_of(registry))]


class Account(Section):
    mode: Annotated[Literal["dedicated", "current"], one_of("dedicated", "current")] | None = None
    """`dedicated` is a locked account for this stack; `current` is your own, and so gives Hermes your rights.
    Default: `current` on `local` and without sudo, else `dedicated`."""
    name: UserName | None = None
    """The dedicated account's name. Default: `hermes-STACK`, cut to 32 characters."""
    limits: LimitsField = Field(default_factory=Limits)
    """Totals for all that the account runs, the gateway included."""
    egress: Egress | None = None
    """Closes the network for all that the account runs, apart from an allowlist."""
    broker: bool = True
    """Whether a dedicated account's keys are held by a broker, which leaves Hermes only stand-ins."""
    isolated: bool = False
    """For a host that clients share: the account sees no other account's processes or loopback ports."""
    host_ports: list[Port] = []
    """TCP ports of the host's own services that the agent may reach. They apply on an SSH target too."""
