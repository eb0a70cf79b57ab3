"""Where Hermes sends each of a stack's secrets, as far as the stack shows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hermes_stacks.hermes.providers import PROVIDERS, Provider, provider_named
from hermes_stacks.host_agent.broker.records import Place
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import SecretRef, secrets_in
from hermes_stacks.trees import lookup

SEARCH_SERVICES = {
    "brave": ("BRAVE_SEARCH_API_KEY", "api.search.brave.com"),
    "exa": ("EXA_API_KEY", "api.exa.ai"),
    "firecrawl": ("FIRECRAWL_API_KEY", "api.firecrawl.dev"),
    "parallel": ("PARALLEL_API_KEY", "api.parallel.ai"),
    "tavily": ("TAVILY_API_KEY", "api.tavily.com"),
}
_PLATFORMS: dict[Place, tuple[str, str]] = {
    "telegram": ("TELEGRAM_BOT_TOKEN", "api.telegram.org"),
    "slack": ("SLACK_BOT_TOKEN SLACK_APP_TOKEN", "slack.com *.slack.com"),
    "discord": ("DISCORD_BOT_TOKEN", "discord.com *.discord.gg"),
}
# Hermes's other paid services.
_PAID = """
    BROWSERBASE_API_KEY BROWSER_USE_API_KEY ELEVENLABS_API_KEY FAL_KEY GROQ_API_KEY KREA_API_KEY
    MISTRAL_API_KEY TOOL_GATEWAY_USER_TOKEN AWS_BEARER_TOKEN_BEDROCK AZURE_FOUNDRY_API_KEY
"""
_MODEL_SECTIONS = (
    *("model", "fallback_model", "fallback_providers", "auxiliary", "delegation", "custom_providers"),
    *("providers", "moa", "model_aliases"),
)
_PLATFORM_SECTIONS = ((), ("platforms",), ("gateway", "platforms"))
_NO_PROVIDER = ("", "auto", "main", "moa", "custom")  # each stands for one that is named elsewhere
_OWN_ADDRESS = "a secret or a proxy of its own decides where it goes"


@dataclass(frozen=True)
class Use:
    """One thing that the stack has Hermes or a command call, and the secrets that it needs."""

    key: str
    """The stack's key that asks for it."""
    secrets: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    place: Place = "header"
    headers: tuple[str, ...] = ()
    is_model: bool = False
    service: str = ""
    obstacle: str = ""
    """Why the broker cannot carry it."""
    remedy: str = ""
    """What removes the obstacle, if anything does but giving up this use."""
    is_paid: bool = False
    model: str = ""

    def is_below(self, key: str) -> bool:
        """Returns whether it is given below a key of the stack. Git's tokens count as part of `env`."""
        return self.key.startswith(f"{key}.") or (key == "env" and self.key.startswith("agent.git."))


def _https(hosts: str) -> tuple[str, ...]:
    return tuple(f"https://{host}" for host in hosts.split())


def _is_redirected(stack: Stack, keys: str) -> bool:
    """Returns whether a secret such as OPENAI_BASE_URL sends these keys elsewhere."""
    stems = (re.fullmatch(r"([A-Z]+)_(\w+_)?(BASE_URL|API_URL|PROXY)", name) for name in stack.secrets)
    return any(key.startswith(stem[1]) for stem in stems if stem for key in keys.split())


def _stored(stack: Stack, names: str) -> tuple[str, ...]:
    return tuple(
        name for name in names.split() if name in stack.secrets and name not in stack.agent.file_secrets
    )


def _model_use(stack: Stack, key: str, entry: Mapping[str, Any]) -> Use | None:
    name = str(entry.get("provider") or "").lower()
    url = next(filter(None, map(entry.get, ("base_url", "url", "api"))), None)
    provider = provider_named(name) or Provider()
    headers = {k: v for part, values in entry.items() if part.endswith("headers") for k, v in _items(values)}
    secrets = secrets_in([entry.get("api_key"), headers]) + _stored(stack, provider.keys)
    secrets += _stored(stack, " ".join(str(entry.get(part, "")) for part in ("key_env", "api_key_env")))
    if isinstance(url, str) and not secrets:  # Hermes then looks for a key that is named after the host
        vendor = re.search(r"//(?:[\w-]+\.)*([\w-]+)\.[a-z]+(?:[:/]|$)", url.lower())
        secrets = _stored(stack, f"{vendor[1].upper().replace('-', '_')}_API_KEY") if vendor else ()
    is_elsewhere = name in _NO_PROVIDER or name.startswith("custom:") or provider is PROVIDERS["custom"]
    if not url and (is_elsewhere or name in _named_providers(stack)) and not secrets:
        return None
    url = url or ("http://127.0.0.1:1234" if provider is PROVIDERS["lmstudio"] else None)
    urls, obstacle, remedy = (url,) if isinstance(url, str) else _https(provider.hosts), "", ""
    if isinstance(url, SecretRef) or (not url and _is_redirected(stack, provider.keys)):
        urls, obstacle = (), _OWN_ADDRESS
    elif "ssl_ca_cert" in entry or "ssl_verify" in entry:
        obstacle = "its endpoint has certificate settings of its own"
    elif not url and provider.hosts and provider.keys and not secrets:
        obstacle = f"the secret {provider.keys.split()[0]} is not set, and the broker cannot hold a login"
        remedy = "set that secret"
    elif not url and not (provider.hosts and secrets):
        obstacle = f"{name or 'its provider'} takes a login, or has hosts that hermes-stacks does not know"
    model = entry.get("default") or entry.get("model")
    return Use(
        key,
        secrets,
        urls,
        headers=tuple(headers),
        is_model=True,
        obstacle=obstacle,
        remedy=remedy,
        is_paid=True,
        model=model if isinstance(model, str) else "",
    )


def _items(value: object) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []


def _named_providers(stack: Stack) -> set[str]:
    listed = stack.settings.get("custom_providers")
    names = [lookup(each, ("name",)) for each in listed] if isinstance(listed, list) else []
    return {str(name).lower() for name in (*names, *dict(_items(stack.settings.get("providers"))))}


def _entries(key: str, value: object) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yields each map at or below a value, with its key."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _entries(f"{key}[{index}]", item)
    elif isinstance(value, dict):
        yield key, value
        for name, item in value.items():
            yield from () if name in ("extra_body", "models") else _entries(f"{key}.{name}", item)


def _model_uses(stack: Stack) -> Iterator[Use]:
    entries = [
        each for name in _MODEL_SECTIONS for each in _entries(f"settings.{name}", stack.settings.get(name))
    ]
    if model := stack.model:
        entries.insert(0, ("model", dict(model) | {"model": model.name}))
    yield from filter(None, (_model_use(stack, key, entry) for key, entry in entries))


def _platform_uses(stack: Stack) -> Iterator[Use]:
    for name, (tokens, hosts) in _PLATFORMS.items():
        if not (stack.gateway and name in stack.gateway.names):
            continue
        sections = (lookup(stack.settings, (*above, name)) for above in _PLATFORM_SECTIONS)
        own = {k: v for each in sections for _, entry in _entries("", each) for k, v in entry.items()}
        urls = [own[key] for key in ("base_url", "base_file_url") if key in own]
        is_redirected = "proxy_url" in own or secrets_in(urls) or _is_redirected(stack, tokens)
        obstacle = _OWN_ADDRESS if is_redirected else ""
        if name == "telegram" and "TELEGRAM_WEBHOOK_URL" in stack.secrets:
            obstacle = "the bot sets its own webhook"
        known = tuple(url for url in urls if isinstance(url, str)) or _https(hosts)
        yield Use(f"gateway.{name}", _stored(stack, tokens), known, name, obstacle=obstacle)


def _given(key: str, reference: SecretRef, urls: tuple[str, ...] = (), header: str = "") -> Use:
    """Returns the use of a secret by a command or an MCP server."""
    urls += _https(" ".join(getattr(reference, "hosts", ())))
    obstacle = "" if urls else f"`{key}` hands it over without `for`"
    return Use(key, (reference.secret,), urls, headers=(header,) if header else (), obstacle=obstacle)


def why_commands_miss_the_broker(stack: Stack) -> str:
    if stack.is_cloud:
        return f"commands on {stack.backend} cannot reach the broker"
    if stack.backend == "docker" and stack.docker.is_roots:
        return "the containers of root's Docker are not the account's, so they cannot reach its broker"
    if stack.backend == "bubblewrap" and stack.install and "plugin" in stack.install.model_fields_set:
        return "upstream's plugin cannot show commands the broker's authority"
    return ""


def _git_uses(stack: Stack) -> Iterator[Use]:
    obstacle = why_commands_miss_the_broker(stack)
    for server, login in stack.agent.git.https.items() if stack.agent.git else ():
        yield Use(f"agent.git.https.{server}", (login.secret,), _https(server), obstacle=obstacle)


def _server_uses(stack: Stack) -> Iterator[Use]:
    servers = {f"agent.mcp.{name}": dict(server) for name, server in stack.agent.mcp.items()}
    for name, server in _items(stack.settings.get("mcp_servers")):
        servers[f"settings.mcp_servers.{name}"] = dict(_items(server))
    for key, server in servers.items():
        urls = (server["url"],) if isinstance(server.get("url"), str) else ()
        for name, value in _items(server.get("env")):
            yield from [_given(f"{key}.env.{name}", value)] if isinstance(value, SecretRef) else ()
        headers = _items(server.get("headers"))
        for name, value in ((name, value) for name, value in headers if isinstance(value, SecretRef)):
            yield _given(f"{key}.headers.{name}", value, urls, name)
        if "auth" in server or any(
            re.search("(?i)auth|key|token", k) for k, v in headers if isinstance(v, str)
        ):
            yield Use(key, (), urls, obstacle="it has a login that is no secret of the stack")


def _other_settings(stack: Stack, known: set[str]) -> Iterator[Use]:
    """Yields the secrets under `settings` whose destination is not known."""
    for section, value in stack.settings.items():
        is_read = section in (*_MODEL_SECTIONS, "mcp_servers")
        for name in (name for name in secrets_in(value) if not (is_read and name in known)):
            yield Use(f"settings.{section}", (name,), obstacle=f"`settings.{section}` uses it")


def _uses_by_name(stack: Stack, known: set[str]) -> Iterator[Use]:
    """Yields the secrets that Hermes picks up by their names alone."""
    providers = [*PROVIDERS.values(), Provider("VOICE_TOOLS_OPENAI_KEY", "api.openai.com")]
    for provider in (provider for provider in providers if provider.hosts):
        obstacle = _OWN_ADDRESS if _is_redirected(stack, provider.keys) else ""
        for name in (name for name in _stored(stack, provider.keys) if name not in known):
            urls = _https(provider.hosts)
            yield Use(f"secrets.{name}", (name,), urls, is_model=True, obstacle=obstacle, is_paid=True)
    for service, (name, host) in SEARCH_SERVICES.items():
        place: Place = "tavily" if service == "tavily" else "header"
        obstacle = _OWN_ADDRESS if _is_redirected(stack, name) else ""
        if _stored(stack, name):
            yield Use(
                f"secrets.{name}",
                (name,),
                _https(host),
                place,
                service=service,
                obstacle=obstacle,
                is_paid=True,
            )
    for name in (name for name in _stored(stack, _PAID) if name not in known):
        yield Use(f"secrets.{name}", (name,), obstacle="the broker does not know that service", is_paid=True)


def uses_of(stack: Stack) -> list[Use]:
    uses = [*_model_uses(stack), *_platform_uses(stack), *_server_uses(stack), *_git_uses(stack)]
    uses += (
        _given(f"env.{name}", value) for name, value in stack.env.items() if isinstance(value, SecretRef)
    )
    uses += _other_settings(stack, {name for use in uses for name in use.secrets})
    # A provider's key that the stack sends to a model of its own goes nowhere else.
    return [*uses, *_uses_by_name(stack, {name for use in uses if use.is_model for name in use.secrets})]
