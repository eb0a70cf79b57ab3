"""What to do next, in the words of this project and this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import StackError
from hermes_stacks.hermes.providers import PROVIDERS
from hermes_stacks.hermes.versions import NEWEST, NEWEST_ON_PYPI
from hermes_stacks.host_agent.system.machine import BWRAP_PROBE, succeeds
from hermes_stacks.plan.planner import problems
from hermes_stacks.project.project import Project

_KEYS = {name: PROVIDERS[name].keys.split()[0] for name in ("openrouter", "anthropic", "openai-api")}


def _adding(project: Project, name: str, what: str, line: str, *commands: str) -> str:
    file = os.path.relpath(project.stack_path(name))
    steps = [f"To {what}, add this line under `config:` in {file}:", f"  {line}", "Then run:"]
    return "\n".join([*steps, *(f"  hermes-stacks {each}" for each in (*commands, f"up {name} --yes"))])


def adding_a_model(project: Project, name: str) -> str:
    line = "hermes:model: {provider: openrouter, name: anthropic/claude-sonnet-5}"
    return _adding(project, name, "choose a model", line, f"secret set {name} {_KEYS['openrouter']}")


def other_providers() -> str:
    others = "".join(f"`{name}` with {key}, " for name, key in _KEYS.items() if name != "openrouter")
    return f"Other providers are {others}and `custom` with a `base_url`."


def adding_hermes(project: Project, context: Context) -> str:
    name = context.name
    if problems(replace(context, host_version=NEWEST_ON_PYPI)):
        return _adding(project, name, "install Hermes", f'hermes:install: {{version: "{NEWEST}"}}')
    return _adding(project, name, "install Hermes", f'hermes:install: {{pypi: "{NEWEST_ON_PYPI}"}}')


def _without_bubblewrap(project: Project) -> str:
    if succeeds(["docker", "info"]):
        example, lead = "desktop", "This machine's Docker can be the sandbox. Run:"
    else:
        example = "unsandboxed"
        lead = (
            "No Docker answers here either; start one and run this again to use it. "
            "On a machine that you can throw away, such as a container, Hermes can run with NO SANDBOX:"
        )
    new = "" if project.stack_path(example).exists() else f"hermes-stacks new {example} --from {example} && "
    return f"{lead}\n  {new}hermes-stacks up {example} --yes"


@contextmanager
def way_around_bubblewrap(project: Project, context: Context) -> Iterator[None]:
    """Adds another way to the error of an `up` on a machine where bubblewrap cannot work."""
    stack = context.stack
    try:
        yield
    except StackError as error:
        here = stack.backend == "bubblewrap" and stack.host.is_local and not stack.dedicated
        if here and ("bubblewrap" in str(error) or "bwrap" in str(error)) and not succeeds(list(BWRAP_PROBE)):
            raise StackError(f"{error}\n{_without_bubblewrap(project)}") from None
        raise
