"""What the gateway's platforms are told, and what they cannot do without."""

from collections.abc import Collection, Iterator

from hermes_stacks.backends.base import Context, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.spec.gateway import NEEDS, Gateway
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, lookup

_LOOPBACK = "127.0.0.1"
_PLATFORM_SETTINGS = ((), ("platforms",), ("gateway", "platforms"))
# These must know the address at which they are called.
_OWN_ADDRESSES = {"sms": ("SMS_WEBHOOK_URL", "/webhooks/twilio"), "line": ("LINE_PUBLIC_URL", "")}


def variables(context: Context) -> dict[str, str]:
    if not (gateway := context.stack.gateway):
        return {}
    env = {NEEDS[name].enable: "true" for name in gateway.names if NEEDS[name].enable}
    for name, platform in gateway.platforms.items():
        prefix, home = NEEDS[name].prefix or name.upper(), NEEDS[name].home
        if platform.public:
            env[f"{prefix}_ALLOW_ALL_USERS"] = "true"
        else:
            env[f"{prefix}_ALLOWED_USERS"] = ",".join(platform.allowed_users)
        if platform.home_channel:
            env[prefix + home if home.startswith("_") else home] = platform.home_channel
    for name, port in context.ports.items():
        env |= {f"{NEEDS[name].listens}_HOST": _LOOPBACK, f"{NEEDS[name].listens}_PORT": str(port)}
    for name, (variable, path) in _OWN_ADDRESSES.items():
        if name in gateway.listeners and (domain := gateway.listeners[name].domain):
            env[variable] = f"https://{domain}{path}"
    return env


def config(stack: Stack) -> Tree:
    """Returns the config that binds the webhook listeners to loopback. They have no variable for that."""
    names = [name for name in ("webhook", "msgraph_webhook") if name in stack.listeners]
    return {"platforms": {name: {"extra": {"host": _LOOPBACK}} for name in names}} if names else {}


def listeners(context: Context) -> list[Tree]:
    """Describes each listener for the host to probe: its name, port, privacy and expected statuses."""

    def is_private(name: str) -> bool:
        can_be = name != "teams" or context.hermes.has("teams_host")
        return can_be and f"{NEEDS[name].listens}_HOST" not in context.stack.secrets

    return [
        {
            "name": "the API" if name == "api" else f"the {name} listener",
            "port": port,
            "private": is_private(name),
            "statuses": [200] if name == "api" else [200, 404],  # not every platform has /health
        }
        for name, port in context.ports.items()
    ]


def _unlisted(context: Context, in_env_file: Collection[str]) -> Iterator[Problem]:
    stack = context.stack
    for name, needs in NEEDS.items():
        if stack.gateway and name not in stack.gateway.names:
            for variable in (each for each in needs.turned_on_by if each in in_env_file):
                key = f"{'secrets' if variable in stack.secrets else 'env'}.{variable}"
                fix = f"add `gateway.{name}`, or remove the {'secret' if key[0] == 's' else 'variable'}"
                yield Problem(key, f"would turn {name} on", fix)
            if any(lookup(stack.settings, (*above, name, "enabled")) is True for above in _PLATFORM_SETTINGS):
                message = f"turn {name} on, without an allowlist or address that is proven"
                yield Problem("settings", message, f"add `gateway.{name}`")


def _platform_problems(context: Context, gateway: Gateway) -> Iterator[Problem]:
    for name in gateway.names:
        key, needs = f"gateway.{name}", NEEDS[name]
        for secret in needs.secrets.split():
            yield from context.missing_secret(key, secret)
        if not context.hermes.at_least(needs.since):
            yield Problem(key, f"needs Hermes {needs.since} or later", "pin a later version")
        if name in gateway.platforms and gateway.platforms[name].home_channel and not needs.home:
            yield Problem(f"{key}.home_channel", "Hermes has no home channel on this platform", "remove it")
    if gateway.sms and not (gateway.sms.domain or "SMS_WEBHOOK_URL" in context.stack.secrets):
        message = "needs its public address, to check Twilio's signatures"
        yield Problem("gateway.sms", message, "give it a `domain`, or set the secret SMS_WEBHOOK_URL")
    ports = [port for port in context.ports.values() if port]
    if len(ports) > len(set(ports)):
        yield Problem("gateway", "has one port twice", "choose another, or write `port: auto`")
    if gateway.webhook and "INSECURE_NO_AUTH" in str(context.stack.settings):
        yield Problem("gateway.webhook", "has a route that anyone could call", "remove INSECURE_NO_AUTH")


def problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    stack = context.stack
    if not stack.gateway:
        return
    if not stack.install:
        yield Problem("gateway", "needs a known Hermes to run", "add `install`")
    yield from _platform_problems(context, stack.gateway)
    yield from _unlisted(
        context, {*stack.secrets, *sandbox.env, *sandbox.secret_env} - {*stack.agent.file_secrets}
    )
