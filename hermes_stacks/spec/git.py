"""Who the agent is to git, and the servers that it may log in to."""

from typing import Annotated

from pydantic import BeforeValidator

from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.base import Section
from hermes_stacks.spec.host import HostKey
from hermes_stacks.spec.text import Text, Word, matching
from hermes_stacks.spec.variables import SecretRef, WithValidPort

_Server = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).lower()),
    matching(rf"{HOST_NAME.pattern}(:\d{{1,5}})?", "a host name", "github.com or git.example.com:2222"),
    WithValidPort,
]
_Login = Annotated[Text, matching(r"\w[\w.@+-]*", "a login name", "git")]
_Repository = Annotated[Text, matching(r"/?[\w~][\w.~/-]*", "a repository's path", "acme/shop.git")]


class HttpsLogin(SecretRef):
    user: _Login = "x-access-token"
    """The name that goes with the token. Most servers take any; Bitbucket wants `x-token-auth`."""
    repository: _Repository | None = None
    """A repository on that server, such as acme/shop.git, which `up` then reads to prove the token."""


class SshLogin(Section):
    key: SecretRef
    """The private key, without a passphrase, as {secret: NAME}. It stays outside the sandbox."""
    host_key: HostKey
    """The server's public key. No other is accepted."""
    user: _Login = "git"
    """The login that `up` tries."""
    repository: _Repository | None = None
    """A repository on that server, which `up` then reads too."""


class Git(Section):
    name: Word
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
