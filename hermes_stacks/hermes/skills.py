"""What a SKILL.md says of itself."""

import re
from dataclasses import dataclass
from typing import Any, Self

import yaml

from hermes_stacks.spec.base import Invalid

_MAX_HEAD, _MAX_ALIASES = 20_000, 16


def _head(text: str) -> Any:
    fix = "keep only what describes the skill there"
    if len(text) > _MAX_HEAD:
        raise Invalid(f"the head of its SKILL.md exceeds the limit of {_MAX_HEAD:,} characters", fix)
    try:
        events = yaml.parse(text, Loader=yaml.CBaseLoader)
        if sum(isinstance(event, yaml.AliasEvent) for event in events) <= _MAX_ALIASES:
            return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise Invalid("the head of its SKILL.md is not valid YAML", "put a value with : in quotes") from None
    raise Invalid(f"the head of its SKILL.md exceeds the limit of {_MAX_ALIASES} aliases", fix)


def _names(entries: Any) -> list[str]:
    """Lists the names or paths of a skill's requirements, leaving out the optional ones."""
    listed = entries if isinstance(entries, list) else [entries]
    maps = (entry if isinstance(entry, dict) else {"name": entry} for entry in listed)
    names = (entry.get("path") or entry.get("name") for entry in maps if not entry.get("optional"))
    return [name for name in names if isinstance(name, str)]


@dataclass(frozen=True)
class Skill:
    name: str
    variables: list[str]
    credential_files: list[str]

    @classmethod
    def of(cls, text: str) -> Self:
        match = re.match(r"---[ \t]*\n(.*?)\n---[ \t]*(\n|$)", text, re.DOTALL)
        head = _head(match[1]) if match else None
        if not (isinstance(head, dict) and head.get("name") and head.get("description")):
            raise Invalid(
                "its SKILL.md does not say what it is",
                "begin it with a `name:` and a `description:`, between two lines of ---",
            )
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name := str(head["name"]), re.ASCII):
            raise Invalid(f"{name!r} cannot name a skill", "use up to 64 letters, digits, - and _")
        needs = (head.get(f"required_{kind}") for kind in ("environment_variables", "credential_files"))
        return cls(name, *map(_names, needs))
