"""A machine, and how to log in to it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Text, Word, matching
from hermes_stacks.spec.units import Port

Address = Annotated[Text, matching(r"[\w:][\w.:-]*", "a host name or address", "gw1.example.com")]
HostKey = Annotated[
    Text,
    matching(r"(ssh|ecdsa)-[\w@.-]+ AAAA[\w+/]+=*( .*)?", "a public host key", '"ssh-ed25519 AAAA..."'),
    AfterValidator(lambda key: " ".join(key.split()[:2])),
]


class Host(Section):
    address: Address
    """A host name, an address, an ssh_config alias, or `local` for this machine."""
    user: Annotated[Text, matching(r"\w[\w.@-]*", "a login name", "admin")] | None = None
    """The administrator's login. Default: what ssh_config says."""
    port: Port | None = None
    """Default: what ssh_config says."""
    key_file: Word | None = None
    """A private key on this machine. Default: your agent and what ssh_config says."""
    host_key: HostKey | None = None
    """The host's public key. Default: your known_hosts. An unknown host is never trusted."""
    sudo: bool = True
    """`false` never uses root: prerequisites are checked, and what is missing is listed."""

    @property
    def is_local(self) -> bool:
        return self.address == "local"

    @property
    def typed(self) -> str:
        """The short form, as one would type it."""
        address = f"[{self.address}]" if ":" in self.address and self.port else self.address
        return f"{self.user}@" * bool(self.user) + address + f":{self.port}" * bool(self.port)

    def __str__(self) -> str:
        return "this machine" if self.is_local else self.address


def _host_from_text(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    match = re.fullmatch(
        r"(?:ssh://)?(?:(?P<user>.+)@)?(?:(?P<address>[^:\[\]]+|\[.+\])(?::(?P<port>\d+))?|(?P<bare>.*))",
        str(value),
        re.DOTALL,
    )
    assert match  # the last alternative takes anything, and Address judges it
    if ":" in (match["user"] or ""):
        raise Invalid(
            "has a password, which hermes-stacks never uses", "write user@address, and log in by key"
        )
    address = (match["address"] or match["bare"]).strip("[]")
    return {"address": address, "user": match["user"], "port": match["port"]}


HostField = Annotated[Host, BeforeValidator(_host_from_text, json_schema_input_type=str | Host)]
