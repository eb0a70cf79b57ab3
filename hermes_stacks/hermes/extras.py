"""The extras of the hermes-agent package that a stack needs. Hermes would fetch them on first use."""

from hermes_stacks.hermes.providers import provider_named
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import leaves, lookup

MEMORY_EXTRAS = ("honcho", "hindsight", "supermemory", "mem0")
_WEB = {"firecrawl": "firecrawl", "exa": "exa", "parallel": "parallel-web"}
_BY_SETTING = {
    **{("web", key): _WEB for key in ("backend", "search_backend", "extract_backend")},
    ("tts", "provider"): {"edge": "edge-tts", "elevenlabs": "tts-premium", "mistral": "mistral"},
    ("stt", "provider"): {"local": "voice", "mistral": "mistral"},
    ("image_gen", "provider"): {"fal": "fal"},
    ("memory", "provider"): {name: name for name in MEMORY_EXTRAS},
    ("model", "auth_mode"): {"entra_id": "azure-identity"},
    ("model", "api_mode"): {"anthropic_messages": "anthropic"},
}
# Hermes turns to these services once it has their key.
_BY_SECRET = {
    "FIRECRAWL_API_KEY": "firecrawl",
    "FIRECRAWL_API_URL": "firecrawl",
    "EXA_API_KEY": "exa",
    "PARALLEL_API_KEY": "parallel-web",
    "FAL_KEY": "fal",
}

# Our own: Hermes's nearest extra, and the packages that do for Hermes 0.19.0 from PyPI. Its own extras
# bring other platforms' libraries too, lack some, or have packages that would have to be built.
NARROWER = {
    "telegram": ("messaging", "python-telegram-bot[webhooks]==22.6"),
    "discord": ("messaging", "discord.py[voice]==2.7.1 brotlicffi==1.2.0.1 aiohttp==3.14.1"),
    "matrix-chat": (
        "matrix",
        "mautrix==0.21.0 aiosqlite==0.22.1 asyncpg==0.31.0 aiohttp-socks==0.11.0 aiohttp==3.14.1",
    ),
    "dingtalk-chat": ("dingtalk", "dingtalk-stream==0.24.3 qrcode==7.4.2"),
    "google-chat": ("google-chat", "hermes-agent[google]==0.19.0 google-cloud-pubsub==2.39.2"),
}


def extras_and_packages(extras: set[str], *, is_newest_on_pypi: bool) -> tuple[list[str], list[str]]:
    if not is_newest_on_pypi:
        return sorted({NARROWER.get(extra, [extra])[0] for extra in extras}), []
    packages = {package for extra in extras & NARROWER.keys() for package in NARROWER[extra][1].split()}
    return sorted(extras - NARROWER.keys()), sorted(packages)


def _providers(stack: Stack) -> list[object]:
    """Lists the providers of the model, of its fallbacks, and of Hermes's auxiliary and delegated tasks."""
    sections = {key: stack.settings.get(key) for key in ("auxiliary", "delegation")}
    named = [value for path, value in leaves(sections) if path[-1] == "provider"]
    for fallbacks in map(stack.settings.get, ("fallback_model", "fallback_providers")):
        named += [
            lookup(each, ("provider",))
            for each in (fallbacks if isinstance(fallbacks, list) else [fallbacks])
        ]
    return [*named, stack.model and stack.model.provider]


def extras_for_tools(stack: Stack) -> set[str]:
    agent, settings = stack.agent, stack.settings
    found = {extras.get(str(lookup(settings, path))) for path, extras in _BY_SETTING.items()}
    found |= {extra for secret, extra in _BY_SECRET.items() if secret in stack.secrets}
    found |= {provider.extra for name in _providers(stack) if (provider := provider_named(str(name)))}
    found |= {"mcp"} if agent.mcp or settings.get("mcp_servers") else set()
    found |= {"computer-use"} if agent.screen else set()
    if "tts" in (agent.toolsets or ()) and not isinstance(lookup(settings, ("tts", "provider")), str):
        found.add("edge-tts")
    return set(filter(None, found))


def extras_for_platforms(stack: Stack) -> set[str]:
    names = stack.gateway.names if stack.gateway else []
    found = {extra for name in names for extra in NEEDS[name].extra.split()}
    # A stack of schema 1 may have a platform through its secrets or settings, with the libraries that it had.
    unlisted = (needs.turned_on_by for name, needs in NEEDS.items() if name not in names)
    has_more = any(name in stack.secrets for switches in unlisted for name in switches) or any(
        name not in ("api_server", *names) for name in stack.settings.get("platforms") or ()
    )
    return found | ({"messaging"} if stack.gateway and has_more else set())
