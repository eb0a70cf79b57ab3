"""Which tools the model gets. host_agent/in_hermes/patches/tools.py holds Hermes to it."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Sandbox
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.toolsets import DEFAULT_TOOLSETS, SAFE_TOOLS, TOOLSET_NEEDS, UNSAFE_TOOLSETS
from hermes_stacks.hermes.vocabulary import TOOLSETS
from hermes_stacks.plan.browser import asks_for_browser, has_browser
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import MISSING, Tree, leaves, lookup

# Anyone who can write to the calling service writes a webhook's prompt, so Hermes gives it only these.
_FOR_WEBHOOKS = ("web", "search", "vision", "clarify")
# Taking one of these away would take web_search from the others.
_OVERLAPPING = {"web", "search", "browser"}
SCREEN_TOOL = "computer_use"  # and its toolset


def toolsets_of(stack: Stack) -> list[str] | None:
    listed = stack.agent.toolsets
    implied = {"skills": stack.agent.skills, SCREEN_TOOL: stack.agent.screen}
    return None if listed is None else sorted({*listed, *filter(implied.get, implied)})


def platforms_of(stack: Stack) -> list[str]:
    """Lists `cli`, `cron` and the gateway's platforms. Each has its own list of toolsets in Hermes."""
    return ["cli", "cron", *(stack.gateway.hermes_names if stack.gateway else ())]


def _names(value: object) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []


def _in_settings(stack: Stack) -> dict[str, list[str]]:
    """Returns the toolsets that `settings` names, by their key."""
    by_platform = stack.settings.get("platform_toolsets")
    lists = by_platform.items() if isinstance(by_platform, dict) else ()
    found = {f"settings.platform_toolsets.{platform}": _names(names) for platform, names in lists}
    return found | {"settings.toolsets": _names(stack.settings.get("toolsets"))}


def _asked(stack: Stack) -> set[str]:
    if (listed := toolsets_of(stack)) is not None:
        return set(listed)
    asked = {name for names in _in_settings(stack).values() for name in names}
    return asked | ({"discord", "discord_admin"} if "hermes-discord" in asked else set())


def _has_kanban(stack: Stack, sandbox: Sandbox) -> bool:
    return "kanban" in _asked(stack) and "isolated" not in sandbox.guarantees


def patch_policy(stack: Stack, sandbox: Sandbox) -> Tree:
    asked = _asked(stack)
    toolsets = asked | set(DEFAULT_TOOLSETS if stack.agent.toolsets is None else ())
    tools = {
        "names": sorted({tool for name in toolsets for tool in SAFE_TOOLS.get(name, ())})
        + ([SCREEN_TOOL] if stack.agent.screen else []),
        # Without a sandbox, no tool is less safe than the terminal.
        "toolsets": [] if "isolated" in sandbox.guarantees else sorted(asked),
        "plugins": _names(lookup(stack.settings, ("plugins", "enabled"))),
    }
    return {"tools": tools, "no_kanban": not _has_kanban(stack, sandbox)}


def config(stack: Stack) -> Tree:
    if (toolsets := toolsets_of(stack)) is None:
        return {}
    spared = {*toolsets, *(_OVERLAPPING if _OVERLAPPING & {*toolsets} else ())}
    return {
        "platform_toolsets": {name: toolsets for name in platforms_of(stack) if name != "webhook"},
        "agent": {"disabled_toolsets": [name for name in TOOLSETS if name not in spared]},
    }


def fixed_config(context: Context, sandbox: Sandbox) -> Tree:
    """Returns the config that overrides `settings`, since other values would bypass the list of tools."""
    found: Tree = {}
    if context.stack.gateway and not _has_kanban(context.stack, sandbox):
        found["kanban"] = {"dispatch_in_gateway": False}
    # Otherwise browser_exec takes the place of the browser's other tools.
    if context.hermes.has("browser_exec") and "isolated" in sandbox.guarantees:
        found["browser"] = {"backend": "off"}
    if has_browser(context):  # or the key of a search service would choose that service's browser
        found["browser"] = found.get("browser", {}) | {"cloud_provider": "local"}
    return found


def default_config(stack: Stack) -> Tree:
    if (toolsets := toolsets_of(stack)) is None or "webhook" not in stack.listeners:
        return {}
    return {"platform_toolsets": {"webhook": [name for name in toolsets if name in _FOR_WEBHOOKS]}}


def problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    stack, agent = context.stack, context.stack.agent
    unsafe = dict(UNSAFE_TOOLSETS) if "isolated" in sandbox.guarantees else {}
    if agent.screen:
        unsafe.pop(SCREEN_TOOL, None)
    # A plugin may have more, and so may a later Hermes, whose new ones nobody has judged. The proof decides.
    may_exist = "plugins" in stack.settings or (context.hermes.has("unlisted_toolsets") and not unsafe)
    for name in agent.toolsets or ():
        if name in unsafe:
            fix = "remove it" + (", or set `agent.screen: true`" if name == SCREEN_TOOL else "")
            yield Problem("agent.toolsets", f"`{name}` {unsafe[name]}, outside the sandbox", fix)
        elif name not in TOOLSETS and name not in SAFE_TOOLS:
            fix = "remove it; `mcp` is enough" if name in agent.mcp else suggest(name, SAFE_TOOLS)
            yield (ValidationWarning if may_exist else Problem)(
                "agent.toolsets", f"`{name}` is not a known toolset", fix
            )
        elif name in TOOLSET_NEEDS and not (name == "browser" and asks_for_browser(stack)):
            need, starts, section = TOOLSET_NEEDS[name]
            has_secret = any(secret.startswith(tuple(starts.split())) for secret in stack.secrets)
            if not (has_secret or section in stack.settings):  # the host or a login may still provide it
                fix = "provide that, or remove the toolset; `up` fails if none of its tools works"
                yield ValidationWarning("agent.toolsets", f"`{name}` needs {need}", fix)
    for key, names in _in_settings(stack).items():
        for name in (name for name in names if name in unsafe):
            yield ValidationWarning(
                key, f"names `{name}`, which is not offered, because it {unsafe[name]}", "remove it"
            )
    for path, value in leaves(fixed_config(context, sandbox)):
        if lookup(stack.settings, path) not in (MISSING, value, False):
            yield ValidationWarning(
                f"settings.{'.'.join(path)}", "has no effect, since its tools are not offered", "remove it"
            )
    for name in agent.mcp.keys() & TOOLSETS:
        yield Problem(f"agent.mcp.{name}", "is also the name of a toolset", "choose another")
