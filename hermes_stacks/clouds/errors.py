"""How a call to a provider fails.

A message is one line that names the fix. It never quotes a credential, a provider's own words or another
library's exception: those can echo a token, whole, cut or encoded, and no filter finds every form.
"""

from hermes_stacks.errors import StackError


class CloudError(StackError):
    """The base of every failure here, and itself an answer that we do not understand."""


class SetupError(CloudError):
    """Nothing was sent: a value is missing or malformed, or a package is not installed."""


class RefusedError(CloudError):
    """The provider answered, and this credential will not do. Trying again does not help."""


class NotOursError(CloudError):
    """Nothing was deleted, because the thing is not provably this stack's."""


class TransientError(CloudError):
    """A failure that may pass, and that says nothing about the credential.

    `wait` is the pause in seconds that the provider asked for.
    """

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class UnreachableError(TransientError):
    """There was no answer, or the provider is failing."""

    @classmethod
    def at(cls, provider: str, host: str, cause: str, wait: float | None = None) -> "UnreachableError":
        fix = "check the network, any proxy and the provider's status, then try again"
        return cls(f"Could not reach {provider} at {host} ({cause}); {fix}.", wait)


class ThrottledError(TransientError):
    """The provider wants a longer pause than we are willing to make."""

    @classmethod
    def by(cls, provider: str, wait: float | None) -> "ThrottledError":
        when = f"in {max(wait, 1):.0f} s" if wait else "later"
        return cls(f"{provider} is throttling requests; try again {when}.", wait)
