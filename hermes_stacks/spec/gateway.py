"""The gateway: where people reach the agent, and who may."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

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


@dataclass(frozen=True)
class Needs:
    """What one way of reaching the agent takes."""

    secrets: tuple[str, ...]
    """The first alone makes Hermes turn it on."""
    hosts: tuple[str, ...]
    """That an allowlist must admit."""
    without_proxy: str
    """What of it cannot go through a proxy, if anything."""


def _needs(secrets: str, hosts: str = "", without_proxy: str = "", description: str = "") -> Any:
    *others, last = names = secrets.split()
    listed = f"secrets {', '.join(others)} and {last}" if others else f"secret {last}"
    field: Any = Field(None, description=description or f"Needs the {listed}.")
    field.metadata.append(Needs(tuple(names), tuple(hosts.split()), without_proxy))
    return field


class Gateway(Section):
    telegram: Platform | None = _needs("TELEGRAM_BOT_TOKEN", hosts="api.telegram.org")
    discord: Platform | None = _needs(
        "DISCORD_BOT_TOKEN", hosts="discord.com *.discord.gg cdn.discordapp.com"
    )
    slack: Platform | None = _needs("SLACK_BOT_TOKEN SLACK_APP_TOKEN", hosts="slack.com *.slack.com")
    mattermost: Platform | None = _needs(
        "MATTERMOST_URL MATTERMOST_TOKEN", without_proxy="Hermes's Mattermost client"
    )
    signal: Platform | None = _needs("SIGNAL_HTTP_URL SIGNAL_ACCOUNT")
    email: Platform | None = _needs(
        "EMAIL_ADDRESS EMAIL_PASSWORD EMAIL_IMAP_HOST EMAIL_SMTP_HOST", without_proxy="IMAP and SMTP"
    )
    api: Api | None = _needs("API_SERVER_KEY", description="Hermes's OpenAI-compatible API.")

    @property
    def platforms(self) -> dict[str, Platform]:
        return {name: value for name, value in self if isinstance(value, Platform)}

    @property
    def hermes_names(self) -> list[str]:
        """Of the platforms and the API, as the running gateway reports them."""
        return [*self.platforms, *(["api_server"] if self.api else [])]


NEEDS: dict[str, Needs] = {name: field.metadata[0] for name, field in Gateway.model_fields.items()}
