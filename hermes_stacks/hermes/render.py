"""Renders config.yaml and .env."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
import yaml

from hermes_stacks.assets import TEMPLATES
from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.hermes.env_values import why_unwritable
from hermes_stacks.trees import Tree


class _QuotingDumper(yaml.SafeDumper):
    """A YAML dumper that quotes every string value. Hermes versions disagree on which words are booleans."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        node = super().represent_mapping(tag, mapping, flow_style)
        for key, _ in node.value:
            if key.value.isidentifier() and key.value.lower() not in ("y", "n"):
                key.style = None  # PyYAML still quotes `on`, `no` and the like
        return node


_QuotingDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"')
)


def _to_yaml(tree: Tree) -> str:
    return yaml.dump(tree, Dumper=_QuotingDumper, allow_unicode=True, width=2**30)


def _env_quote(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2", "xml.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(to_yaml=_to_yaml, env_quote=_env_quote)
    return environment


def render_config(stack_name: str, config: Tree) -> str:
    return templates().get_template("config.yaml.j2").render(stack=stack_name, config=config)


def env_values(env: Mapping[str, str], secret_env: Mapping[str, str], secrets: Mapping[str, str]) -> Tree:
    """Returns every variable of .env with its value. Raises InvalidStack for a secret that cannot be written.

    `secret_env` says which secret fills which variable.
    """
    values = {**env, **{variable: secrets[name] for variable, name in secret_env.items()}}
    problems = [
        Problem(f"secrets.{name}", reason, "set another value with `hermes-stacks secret set`")
        for variable, name in secret_env.items()
        if (reason := why_unwritable(variable, values[variable]))
    ]
    if problems:
        raise InvalidStack(problems)
    return values


def render_env(stack_name: str, values: Mapping[str, str]) -> str:
    return templates().get_template("env.j2").render(stack=stack_name, values=values)
