"""What a stack says about the agent itself."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.text import AmbiguousWord, SandboxPath, Url, Word, refuse_expansion
from hermes_stacks.spec.units import Duration
from hermes_stacks.spec.variables import SecretRef


class Model(Section):
    provider: Word
    """Hermes's name for it, such as `openrouter`, `anthropic`, `openai-api` or `custom`."""
    name: Word
    """The model, as the provider names it."""
    base_url: Url | None = None
    """The endpoint of a `custom` provider."""
    api_key: SecretRef | None = None
    """The key of a `custom` provider, as {secret: NAME}."""


class Approvals(Section):
    mode: Annotated[
        Literal["manual", "smart", "off"], one_of("manual", "smart", "off", aliases={"false": "off"})
    ] = "manual"
    """Who approves a dangerous command: a person, an auxiliary model, or nobody."""
    cron: Annotated[Literal["deny", "approve"], one_of("deny", "approve")] = "deny"
    """What happens to a dangerous command when nobody is there to ask."""
    timeout: Duration | None = None
    """How long a question waits for its answer. Default: Hermes's."""
    skill_writes: bool = True
    """Whether the agent needs approval to write a skill."""
    deny: list[Word] = []
    """Commands to block, as patterns such as `*git push*`. Presets and the stack add up."""
    write_roots: list[SandboxPath] | None = None
    """Where Hermes's file tools may write. Default: what the sandbox may write to."""


def _setting(value: Any) -> Any:
    # A setting that is itself called `secret` may hold a reference.
    if isinstance(value, dict) and set(value) == {"secret"} and not isinstance(value["secret"], dict):
        return SecretRef.model_validate(value)
    if isinstance(value, dict) and "secure" in value:
        raise Invalid("holds an encrypted value", "put it under `secrets` and write {secret: NAME} here")
    if isinstance(value, dict):
        return {key: _setting(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_setting(item) for item in value]
    if isinstance(value, AmbiguousWord):
        raise Invalid(f"`{value}` could be a word or a switch", f'write true, false or "{value}" in quotes')
    return refuse_expansion(value) if isinstance(value, str) else value


Settings = dict[str, Annotated[Any, AfterValidator(_setting)]]
