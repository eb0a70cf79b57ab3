"""Refuses what a stack asks of a Hermes that no longer has it."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.extras import MEMORY_EXTRAS
from hermes_stacks.hermes.providers import PROVIDERS, provider_named
from hermes_stacks.trees import lookup

_PLUGINS = ("copilot", "homeassistant", "yuanbao", "spotify")


def _asked(context: Context) -> Iterator[tuple[str, str]]:
    """Yields each key that names a part of Hermes, with that name."""
    stack = context.stack
    if stack.model and provider_named(stack.model.provider) is PROVIDERS["copilot"]:
        yield "model.provider", "copilot"
    yield from ((f"gateway.{name}", name) for name in (stack.gateway.names if stack.gateway else ()))
    yield from (("agent.toolsets", name) for name in stack.agent.toolsets or ())
    yield from (("install.extras", name) for name in (stack.install.extras if stack.install else ()))
    yield "settings.memory.provider", str(lookup(stack.settings, ("memory", "provider")))


def problems(context: Context) -> Iterator[Problem]:
    stack, hermes = context.stack, f"Hermes {context.hermes.series}"
    fix = "remove it, or pin a Hermes before 0.23"
    is_ours = stack.install and not stack.install.existing
    may_download = lookup(stack.settings, ("security", "allow_lazy_installs")) is True
    for key, name in _asked(context) if context.hermes.has("parts_as_plugins") else ():
        if name in _PLUGINS:
            kind = Problem if is_ours and not may_download else ValidationWarning
            yield kind(key, f"`{name}` is a plugin in {hermes}, and `up` does not install it", fix)
        elif is_ours and name in MEMORY_EXTRAS:
            yield Problem(key, f"{hermes} no longer has the extra `{name}`", fix)
        elif is_ours and name == "matrix":
            yield Problem(key, f"needs python-olm, which has no wheel for the Python of {hermes}", fix)
