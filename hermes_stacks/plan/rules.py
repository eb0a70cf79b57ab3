"""What no backend accepts."""

import re
from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.providers import PROVIDERS, provider_named
from hermes_stacks.hermes.vocabulary import GATEWAY_SECTIONS
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.layout import OUR_FOLDERS
from hermes_stacks.spec.stack import BACKEND_NAMES, NAME_PATTERN
from hermes_stacks.spec.text import is_within, overlap
from hermes_stacks.spec.variables import SecretRef, secrets_in
from hermes_stacks.trees import KeyPath, leaves

# Sockets of engines and buses live under /run.
_SYSTEM_FOLDERS = (
    "/run",
    "/var/run",
    "/proc",
    "/sys",
    "/dev",
    "/boot",
    "/var/lib/docker",
    "/var/lib/containers",
)
_READ_ONLY_FOLDERS = ("/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/var/spool")
_ALWAYS_KEYED = ("openrouter", "anthropic", "openai-api")
# With any other `base_url`, Hermes calls the vendor as if there were none.
_OPENROUTER_URLS = r"https?://([^/]*\.)?openrouter\.ai([:/]|$)"
_ANTHROPIC_URLS = r"https?://[^/]*(\.(anthropic|claude|azure)\.com([:/]|$)|/(.*/)?anthropic(/v1)?/*$)"
_KIMI_URLS = r"https?://api\.kimi\.com/coding"
_PRIVATE_IN_HOME = (".hermes", ".ssh", ".docker", ".config/hermes-stacks", ".local/share/hermes-stacks")


def _why_not_shown(path: str, context: Context, *, writable: bool) -> str | None:
    layout = context.layout
    if overlap(path, layout.home):
        return "the Hermes home, with its secrets"
    if path.endswith(".sock") or any(overlap(path, folder) for folder in _SYSTEM_FOLDERS):
        return "the host's devices, processes or sockets, the engine's among them"
    if path == layout.workspace and is_within(path, f"{layout.data}/workspace"):
        return None
    private = [f"{layout.account_home}/{entry}" for entry in _PRIVATE_IN_HOME]
    if any(overlap(path, folder) for folder in (*OUR_FOLDERS, *private, layout.policy)):
        return "credentials or the files that enforce a sandbox"
    if writable and any(overlap(path, folder) for folder in _READ_ONLY_FOLDERS):
        return "the host's programs or configuration, writable"
    return None


def _path_problems(context: Context) -> Iterator[Problem]:
    stack, layout = context.stack, context.layout
    shown = {"workspace.path": (layout.workspace, stack.workspace.writable)}
    shown |= {key: (layout.expand(path), writable) for key, (path, writable) in stack.shown_paths.items()}
    for key, (path, writable) in shown.items():
        if reason := _why_not_shown(path, context, writable=writable):
            yield Problem(key, f"`{path}` would give the agent {reason}", "choose a folder of its own")
        elif any(other != path and is_within(path, other) for other, writable in shown.values() if writable):
            yield Problem(
                key, "is inside a writable folder, where a command could swap it for a link", "move it out"
            )
    written = {"home": stack.home, "workspace.path": stack.workspace.path}
    written |= {key: path for key, (path, _) in stack.shown_paths.items()}
    written |= {"install.existing": stack.install.existing if stack.install else None}
    for key, typed in written.items():
        if stack.dedicated and typed and typed.startswith("~"):
            yield Problem(key, "`~` is ambiguous with a dedicated account", "write an absolute path")
        is_bound = key != "install.existing" and (key, stack.backend) != ("workspace.path", "ssh")
        if stack.gateway and is_bound and typed and "'" in typed:
            yield Problem(
                key, "has a `'`, with which the gateway's unit cannot start", "choose a path without it"
            )
    for key, each in stack.mount_lists.items():
        targets = [mount.target for mount in each]
        for index, target in enumerate(targets):
            if target in targets[:index] or any(overlap(target, path) for path in ("/proc", "/sys", "/dev")):
                yield Problem(f"{key}[{index}].target", f"`{target}` is already in use", "choose another")


def _account_problems(context: Context) -> Iterator[Problem]:
    stack = context.stack
    if not re.fullmatch(NAME_PATTERN, context.name):
        yield Problem(
            "", f"`{context.name}` cannot name a stack", "use up to 64 lower-case letters, digits, - and _"
        )
    if stack.dedicated and not stack.host.sudo:
        yield Problem("account.mode", "a dedicated account needs root", "use `current`, or allow sudo")
    if stack.account.name and not stack.dedicated:
        yield Problem("account.name", "names a dedicated account", "remove it, or add `mode: dedicated`")
    if context.layout.account and context.layout.account in ("root", stack.host.user):
        yield Problem("account.name", "is an administrator's account", "name a new account")
    for other in sorted(stack.model_fields_set.intersection(BACKEND_NAMES) - {stack.backend}):
        yield Problem(other, f"has no effect on the {stack.backend} backend", "remove it, or set it to null")


def _is_own_provider(context: Context, name: str) -> bool:
    settings = context.stack.settings
    return name.startswith("custom:") or bool(settings.get("providers") or settings.get("custom_providers"))


def _model_problems(context: Context) -> Iterator[Problem]:
    if not (model := context.stack.model):
        return
    if model.provider == "openai":
        yield Problem("model.provider", "Hermes does not know `openai`", "write `openai-api`")
    elif not (provider_named(model.provider) or _is_own_provider(context, model.provider)):
        message = f"hermes-stacks knows no provider `{model.provider}` in Hermes {context.hermes.series}"
        fix = suggest(model.provider, PROVIDERS, "check its name, or use `custom` with a `base_url`")
        is_surely_wrong = (
            not context.hermes.has("unlisted_providers") and "plugins" not in context.stack.settings
        )
        yield (Problem if is_surely_wrong else ValidationWarning)("model.provider", message, fix)
    keys = (provider_named(model.provider) or PROVIDERS["custom"]).keys.split()
    if keys and not (model.api_key or context.stack.secrets.keys() & keys):
        (missing,) = context.missing_secret("model.provider", keys[0])
        # Your own account may have the key from `hermes setup`.
        kind = Problem if context.stack.dedicated else ValidationWarning
        yield missing if model.provider in _ALWAYS_KEYED else kind(missing.key, missing.message, missing.fix)
    if model.provider == "custom" and not model.base_url:
        yield Problem("model.base_url", "is required for a custom provider", "add the endpoint's URL")


def _ignored_model_keys(context: Context) -> Iterator[Problem]:
    if not (model := context.stack.model) or not (provider := provider_named(model.provider)):
        return
    url, keys = (model.base_url or "").lower(), provider.keys.split()
    followed = {
        PROVIDERS["openrouter"]: "" if context.hermes.has("any_openrouter_url") else _OPENROUTER_URLS,
        PROVIDERS["anthropic"]: f"{_ANTHROPIC_URLS}|{_KIMI_URLS}",
    }
    if url and not re.match(followed.get(provider, ""), url):
        message = f"is ignored with `{model.provider}`, so requests would go to {provider.hosts}"
        yield Problem("model.base_url", message, "write `provider: custom`")
    elif keys and model.api_key and model.api_key.secret not in keys and ".azure.com" not in url:
        fix = f"remove it and set the secret {keys[0]}, or write `provider: custom` with a `base_url`"
        yield Problem("model.api_key", f"is ignored with `{model.provider}`", fix)


def _secrets_in_settings(context: Context) -> Iterator[tuple[KeyPath, str]]:
    for path, value in leaves(context.stack.settings, ("settings",)):
        yield from ((path, name) for name in secrets_in(value))


def _unexpanded_secrets(context: Context) -> Iterator[Problem]:
    if context.hermes.has("references_in_gateway_settings"):
        return
    for path, name in _secrets_in_settings(context):
        if path[1] in GATEWAY_SECTIONS:
            yield Problem(
                ".".join(path),
                f"Hermes {context.hermes.version} would take the text `${{{name}}}` for the secret",
                "remove it, and store the secret under the platform's own variable, such as WEBHOOK_SECRET",
            )


def _missing_secrets(context: Context) -> Iterator[Problem]:
    stack = context.stack
    needed = [(f"env.{name}", each.secret) for name, each in stack.env.items() if isinstance(each, SecretRef)]
    for host, login in stack.agent.git.https.items() if stack.agent.git else ():
        needed.append((f"agent.git.https.{host}", login.secret))
    if stack.model and stack.model.api_key:
        needed.append(("model.api_key", stack.model.api_key.secret))
    for name, server in stack.agent.mcp.items():
        for part, values in (("env", server.env), ("headers", server.headers)):
            references = {key: value for key, value in values.items() if isinstance(value, SecretRef)}
            needed += [(f"agent.mcp.{name}.{part}.{key}", each.secret) for key, each in references.items()]
    needed += [(".".join(path), name) for path, name in _secrets_in_settings(context)]
    for key, name in needed:
        if name in REGISTRY_LOGIN:
            yield Problem(
                key, f"{name} is never given to the agent", "store the value under another name too"
            )
        elif name in stack.agent.file_secrets:
            yield Problem(
                key,
                f"{name} fills a credential file or is an SSH key",
                "store the value under another name too",
            )
        yield from context.missing_secret(key, name)


def common_problems(context: Context) -> Iterator[Problem]:
    of_model = (_model_problems, _ignored_model_keys)
    for rule in (_account_problems, _path_problems, *of_model, _missing_secrets, _unexpanded_secrets):
        yield from rule(context)
