"""Who the agent is to git, and the servers that it may log in to."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.host import HostKey
from hermes_stacks.spec.text import Text, matching
from hermes_stacks.spec.variables import SecretRef, WithValidPort

_Server = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).lower()),
    matching(rf"{HOST_NAME.pattern}(:\d{{1,5}})?", "a host name", "github.com, or NAME:PORT"),
    WithValidPort,
]
_Login = Annotated[Text, matching(r"\w[\w.@+-]*", "a login name", "git")]
_Repository = Annotated[Text, matching(r"/?[\w~][\w.~/-]*", "a repository's path", "acme/shop.git")]


def _whole(key: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key  # slow to load

    try:
        load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid(
            "is not a whole public key", "copy it again, from its first character to its last"
        ) from None
    return key


# A line of known_hosts, or of ssh-keyscan, has the server's name first.
_ServerKey = Annotated[
    HostKey,
    BeforeValidator(lambda line: re.sub(r"^\S+ +(?=(ssh|ecdsa)-\S+ AAAA)", "", str(line).strip())),
    AfterValidator(_whole),
]


class HttpsLogin(SecretRef):
    user: _Login = "x-access-token"
    """The name that goes with the token. Most servers take any; Bitbucket wants `x-token-auth`."""
    repository: _Repository | None = None
    """A repository on that server, such as acme/shop.git, which `up` then reads to prove the token."""


class SshLogin(Section):
    key: SecretRef
    """The private key, without a passphrase, as {secret: NAME}. It stays outside the sandbox."""
    host_key: _ServerKey
    """The server's public key. No other is accepted."""
    user: _Login = "git"
    """The login that `up` tries."""
    repository: _Repository | None = None
    """A repository on that server, which `up` then reads too."""


class Git(Section):
    name: Annotated[Text, matching(r"[^\s<>]([^<>]*[^\s<>])?", "a name without `<` or `>`", "Shop agent")]
    """The author of the agent's commits."""
    email: Annotated[Text, matching(r"[^\s<>@]+@[^\s<>@]+", "a mail address", "agent@example.com")]
    """That author's address."""
    https: dict[_Server, HttpsLogin] = {}
    """A token for each server, as HOST: {secret: NAME}. Where there is a broker, commands get a stand-in."""
    ssh: dict[_Server, SshLogin] = {}
    """A key for each server, as HOST or HOST:PORT."""

    @property
    def urls(self) -> list[str]:
        return [*(f"https://{server}" for server in self.https), *(f"ssh://{server}" for server in self.ssh)]

    @property
    def key_secrets(self) -> list[str]:
        return sorted({login.key.secret for login in self.ssh.values()})
