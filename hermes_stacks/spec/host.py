"""The machine that Hermes runs on, the account that runs it, and how it gets there."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.text import HostPath, Text, UserName, Version, Word, matching
from hermes_stacks.spec.units import Port

Address = Annotated[Text, matching(r"[\w:][\w.:-]*", "a host name or address", "gw1.example.com")]
_HostKey = Annotated[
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
    host_key: _HostKey | None = None
    """The host's public key. Default: your known_hosts. An unknown host is never trusted."""
    sudo: bool = True
    """`false` never uses root: prerequisites are checked, and what is missing is listed."""

    @property
    def is_local(self) -> bool:
        return self.address == "local"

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
    address = (match["address"] or match["bare"]).strip("[]")
    return {"address": address, "user": match["user"], "port": match["port"]}


HostField = Annotated[Host, BeforeValidator(_host_from_text, json_schema_input_type=str | Host)]


class Account(Section):
    mode: Annotated[Literal["dedicated", "current"], one_of("dedicated", "current")] | None = None
    """`dedicated` is a locked account for this stack; `current` is you, and separates nobody from you.
    Default: `current` on `local` and without sudo, else `dedicated`."""
    name: UserName | None = None
    """The dedicated account's name. Default: `hermes-STACK`, cut to 32 characters."""


class Install(Section):
    pypi: Version | None = None
    """Install this release from PyPI."""
    existing: HostPath | None = None
    """Use the `hermes` command at this path."""
    version: Version | None = None
    """The version that `existing` is. The proof holds the host to it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.pypi) == bool(self.existing) or bool(self.pypi) == bool(self.version):
            raise Invalid(
                "must name one source and its version",
                'write {pypi: "0.19.0"} or {existing: PATH, version: V}',
            )
        return self

    @property
    def release(self) -> str:
        return self.pypi or self.version or ""
