"""The gateway: where people reach the agent, and who may. Its fields are the one table of platforms."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Text, Word, matching
from hermes_stacks.spec.units import Port

_User = Annotated[Text, matching(r"[^\s,*]+", "one user's id", '"123456789"; for everyone, `public: true`')]
Domain = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).lower()),
    matching(rf"(?=.*\.){HOST_NAME.pattern}", "a domain", "agent.example.com"),
]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _port(value: Any) -> int | str:
    if str(value).lower() == "auto":
        return "auto"
    if not (str(value).isdecimal() and 1 <= int(value) <= 65535):
        raise Invalid(f"`{value}` is not a port", "write a number up to 65535, or `auto`")
    return int(value)


_PortOrAuto = Annotated[
    int | Literal["auto"], PlainValidator(_port, json_schema_input_type=Port | Literal["auto"])
]


def hermes_name(name: str) -> str:
    """Returns Hermes's name for a key of `gateway`."""
    return "api_server" if name == "api" else name


class Feed(Section):
    """Events of one service, which has no users."""


class Platform(Section):
    allowed_users: Annotated[list[_User], BeforeValidator(_as_list)] = []
    """The ids of those who may talk to the agent."""
    public: bool = False
    """`true` admits everyone."""
    home_channel: Word | None = None
    """The id of the chat that gets the results of jobs, and the gateway's notices."""

    @model_validator(mode="after")
    def _closed_or_public(self) -> Self:
        if bool(self.allowed_users) == self.public:
            raise Invalid(
                "must say who may talk to the agent", "give either `allowed_users` or `public: true`"
            )
        return self


class Listener(Section):
    port: _PortOrAuto = "auto"
    """Its port on loopback. `auto` picks a free one and keeps it."""
    domain: Domain | None = None
    """Serves it over HTTPS under this name, which must lead to the host."""


class Api(Listener):
    port: _PortOrAuto = 8642
    """Its port on loopback. `auto` picks a free one and keeps it."""


class CalledPlatform(Platform, Listener):
    """One that delivers its messages by calling us."""


@dataclass(frozen=True)
class Needs:
    """What one way of reaching the agent takes. A name that begins with `_` follows the prefix."""

    secrets: str = ""
    switches: str = ""
    """Any of these turns it on. By default, the first secret does."""
    enable: str = ""
    """A switch that we set."""
    prefix: str = ""
    """Of its variables. By default, its name."""
    home: str = "_HOME_CHANNEL"
    extra: str = ""
    """Of the hermes-agent package, or one of our own from hermes/extras.py."""
    hosts: str = ""
    """That an allowlist must admit."""
    server: str = ""
    """The secret that names its host."""
    without_proxy: str = ""
    """What of it cannot go through a proxy."""
    listens: str = ""
    """What the variables for its HOST and PORT begin with."""
    path: str = ""
    """Under a domain."""
    since: str = "0.19.0"
    note: str = ""

    @property
    def turned_on_by(self) -> list[str]:
        return self.switches.split() or ([self.enable] if self.enable else self.secrets.split()[:1])


def _needs(secrets: str = "", **more: str) -> Any:
    needs, names = Needs(secrets, **more), secrets.split()
    listed = f"secrets {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"secret {secrets}"
    field: Any = Field(None, description=f"{needs.note} {f'Needs the {listed}.' if names else ''}".strip())
    field.metadata.append(needs)
    return field


HTTP = "sms"  # Hermes's smallest extra with aiohttp, which has nothing else


class Gateway(Section):
    telegram: Platform | None = _needs("TELEGRAM_BOT_TOKEN", extra="telegram", hosts="api.telegram.org")
    discord: Platform | None = _needs(
        "DISCORD_BOT_TOKEN", extra="discord", hosts="discord.com *.discord.gg cdn.discordapp.com"
    )
    slack: Platform | None = _needs(
        "SLACK_BOT_TOKEN SLACK_APP_TOKEN", extra="slack", hosts="slack.com *.slack.com"
    )
    mattermost: Platform | None = _needs(
        "MATTERMOST_URL MATTERMOST_TOKEN",
        switches="MATTERMOST_URL MATTERMOST_TOKEN",
        extra=HTTP,
        without_proxy="Hermes's Mattermost client",
    )
    signal: Platform | None = _needs("SIGNAL_HTTP_URL SIGNAL_ACCOUNT", server="SIGNAL_HTTP_URL")
    email: Platform | None = _needs(
        "EMAIL_ADDRESS EMAIL_PASSWORD EMAIL_IMAP_HOST EMAIL_SMTP_HOST",
        home="_HOME_ADDRESS",
        server="EMAIL_IMAP_HOST and EMAIL_SMTP_HOST",
    )
    matrix: Platform | None = _needs(
        "MATRIX_ACCESS_TOKEN MATRIX_HOMESERVER",
        switches="MATRIX_ACCESS_TOKEN MATRIX_PASSWORD",
        home="_HOME_ROOM",
        extra="matrix-chat",
        server="MATRIX_HOMESERVER",
    )
    whatsapp: Platform | None = _needs(
        enable="WHATSAPP_ENABLED",
        extra=HTTP,
        without_proxy="Hermes's WhatsApp bridge",
        note="Through Hermes's own bridge, which you pair with `hermes whatsapp`.",
    )
    whatsapp_cloud: CalledPlatform | None = _needs(
        "WHATSAPP_CLOUD_ACCESS_TOKEN WHATSAPP_CLOUD_PHONE_NUMBER_ID WHATSAPP_CLOUD_APP_SECRET"
        " WHATSAPP_CLOUD_VERIFY_TOKEN",
        extra=HTTP,
        hosts="graph.facebook.com lookaside.fbsbx.com",
        listens="WHATSAPP_CLOUD_WEBHOOK",
        path="/whatsapp/*",
    )
    teams: CalledPlatform | None = _needs(
        "TEAMS_CLIENT_ID TEAMS_CLIENT_SECRET TEAMS_TENANT_ID",
        extra="teams",
        hosts="login.microsoftonline.com *.botframework.com smba.trafficmanager.net",
        listens="TEAMS",
        path="/api/messages",
    )
    google_chat: Platform | None = _needs(
        "GOOGLE_CHAT_SUBSCRIPTION_NAME GOOGLE_CHAT_PROJECT_ID GOOGLE_CHAT_SERVICE_ACCOUNT_JSON",
        switches="GOOGLE_CHAT_SUBSCRIPTION_NAME GOOGLE_CHAT_SUBSCRIPTION GOOGLE_CHAT_HTTP_EVENTS_URL",
        extra="google-chat",
        hosts="chat.googleapis.com pubsub.googleapis.com oauth2.googleapis.com",
    )
    sms: CalledPlatform | None = _needs(
        "TWILIO_ACCOUNT_SID TWILIO_AUTH_TOKEN TWILIO_PHONE_NUMBER",
        extra=HTTP,
        hosts="api.twilio.com",
        listens="SMS_WEBHOOK",
        path="/webhooks/twilio",
    )
    irc: Platform | None = _needs("IRC_SERVER IRC_CHANNEL IRC_NICKNAME", without_proxy="Hermes's IRC client")
    line: CalledPlatform | None = _needs(
        "LINE_CHANNEL_ACCESS_TOKEN LINE_CHANNEL_SECRET",
        extra=HTTP,
        hosts="api.line.me api-data.line.me",
        listens="LINE",
        path="/line/*",
    )
    dingtalk: Platform | None = _needs(
        "DINGTALK_CLIENT_ID DINGTALK_CLIENT_SECRET", extra="dingtalk-chat", hosts="*.dingtalk.com"
    )
    feishu: Platform | None = _needs(
        "FEISHU_APP_ID FEISHU_APP_SECRET", extra="feishu", hosts="*.feishu.cn *.larksuite.com"
    )
    wecom: Platform | None = _needs(
        "WECOM_BOT_ID WECOM_SECRET", extra=HTTP, hosts="openws.work.weixin.qq.com"
    )
    wecom_callback: CalledPlatform | None = _needs(
        "WECOM_CALLBACK_CORP_ID WECOM_CALLBACK_CORP_SECRET WECOM_CALLBACK_AGENT_ID WECOM_CALLBACK_TOKEN"
        " WECOM_CALLBACK_ENCODING_AES_KEY",
        home="",
        extra=f"{HTTP} wecom",
        hosts="qyapi.weixin.qq.com",
        listens="WECOM_CALLBACK",
        path="/wecom/*",
    )
    weixin: Platform | None = _needs(
        "WEIXIN_TOKEN WEIXIN_ACCOUNT_ID",
        switches="WEIXIN_TOKEN WEIXIN_ACCOUNT_ID",
        extra=HTTP,
        hosts="*.weixin.qq.com",
    )
    qqbot: Platform | None = _needs(
        "QQ_APP_ID QQ_CLIENT_SECRET",
        switches="QQ_APP_ID QQ_CLIENT_SECRET",
        prefix="QQ",
        home="QQBOT_HOME_CHANNEL",
        extra=HTTP,
        hosts="bots.qq.com *.sgroup.qq.com",
    )
    yuanbao: Platform | None = _needs("YUANBAO_APP_SECRET YUANBAO_APP_ID", hosts="*.yuanbao.tencent.com")
    bluebubbles: Platform | None = _needs(
        "BLUEBUBBLES_SERVER_URL BLUEBUBBLES_PASSWORD", extra=HTTP, server="BLUEBUBBLES_SERVER_URL"
    )
    ntfy: Platform | None = _needs("NTFY_TOPIC", hosts="ntfy.sh")
    simplex: Platform | None = _needs("SIMPLEX_WS_URL", server="SIMPLEX_WS_URL")
    photon: Platform | None = _needs(
        "PHOTON_PROJECT_ID PHOTON_PROJECT_SECRET", without_proxy="Hermes's Photon sidecar"
    )
    buzz: Platform | None = _needs("BUZZ_PRIVATE_KEY BUZZ_RELAY_URL", server="BUZZ_RELAY_URL", since="0.22.0")
    homeassistant: Feed | None = _needs("HASS_TOKEN HASS_URL", extra=HTTP, server="HASS_URL")
    raft: Feed | None = _needs("RAFT_PROFILE", extra=HTTP, without_proxy="Hermes's Raft bridge")
    msgraph_webhook: Listener | None = _needs(
        "MSGRAPH_WEBHOOK_CLIENT_STATE",
        enable="MSGRAPH_WEBHOOK_ENABLED",
        extra=HTTP,
        listens="MSGRAPH_WEBHOOK",
        path="/msgraph/*",
        note="Microsoft Graph's notifications.",
    )
    webhook: Listener | None = _needs(
        "WEBHOOK_SECRET",
        enable="WEBHOOK_ENABLED",
        extra=HTTP,
        listens="WEBHOOK",
        path="/webhooks/*",
        note="Signed calls from other services.",
    )
    api: Api | None = _needs(
        "API_SERVER_KEY",
        switches="API_SERVER_KEY API_SERVER_ENABLED",
        enable="API_SERVER_ENABLED",
        extra=HTTP,
        listens="API_SERVER",
        path="/*",
        note="Hermes's OpenAI-compatible API.",
    )

    @property
    def names(self) -> list[str]:
        return [name for name, value in self if value is not None]

    @property
    def platforms(self) -> dict[str, Platform]:
        """The configured platforms that have users, by name."""
        return {name: value for name, value in self if isinstance(value, Platform)}

    @property
    def listeners(self) -> dict[str, Listener]:
        return {name: value for name, value in self if isinstance(value, Listener)}

    @property
    def hermes_names(self) -> list[str]:
        """The configured platforms' names, as the running gateway reports them."""
        return list(map(hermes_name, self.names))


NEEDS: dict[str, Needs] = {name: field.metadata[0] for name, field in Gateway.model_fields.items()}
