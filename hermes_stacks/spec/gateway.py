"""The gateway: where people reach the agent, and who may."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Text, matching
from hermes_stacks.spec.units import Port

_User = Annotated[Text, matching(r"[^\s,*]+", "one user's id", '"123456789"; for everyone, `public: true`')]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


class Platform(Section):
    allowed_users: Annotated[list[_User], BeforeValidator(_as_list)] = []
    """The ids of those who may talk to the agent."""
    public: bool = False
    """`true` admits everyone."""

    @model_validator(mode="after")
    def _closed_or_public(self) -> Self:
        if bool(self.allowed_users) == self.public:
            raise Invalid(
                "must say who may talk to the agent", "give either `allowed_users` or `public: true`"
            )
        return self


class Api(Section):
    port: Port = 8642
    """Its port on loopback. Callers send the secret API_SERVER_KEY."""


class Gateway(Section):
    telegram: Platform | None = None
    """Needs the secret TELEGRAM_BOT_TOKEN."""
    discord: Platform | None = None
    """Needs the secret DISCORD_BOT_TOKEN."""
    slack: Platform | None = None
    """Needs the secrets SLACK_BOT_TOKEN and SLACK_APP_TOKEN."""
    mattermost: Platform | None = None
    """Needs the secrets MATTERMOST_URL and MATTERMOST_TOKEN."""
    signal: Platform | None = None
    """Needs the secrets SIGNAL_HTTP_URL and SIGNAL_ACCOUNT."""
    email: Platform | None = None
    """Needs the secrets EMAIL_ADDRESS, EMAIL_PASSWORD, EMAIL_IMAP_HOST and EMAIL_SMTP_HOST."""
    api: Api | None = None
    """Hermes's OpenAI-compatible API."""

    @property
    def platforms(self) -> dict[str, Platform]:
        return {name: value for name, value in self if isinstance(value, Platform)}
