"""Pulumi saves a stack file as it read it: `0.20` as 0.2, `022` as 18. Quotes keep the values."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from hermes_stacks.project.yaml_file import as_setting, plain_value, rewrite

_RETYPED = re.compile(
    r"[-+]?(\.?[0-9][0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?|0[xob][0-9a-fA-F_]+|\.(?i:inf|nan))"
    r"|[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?([Tt ].*)?|True|TRUE|False|FALSE"
)


def _at_risk(node: yaml.Node, section: str = "") -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _at_risk(value, section or key.value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _at_risk(item, section)
    elif isinstance(node, yaml.ScalarNode) and not node.style and _RETYPED.fullmatch(node.value):
        ours = plain_value(node.value)
        if isinstance(as_setting(ours) if section == "hermes:settings" else ours, str) or (
            section in ("hermes:env", "hermes:agent") and isinstance(ours, float)
        ):
            yield node


def quote_values_at_risk(path: Path) -> None:
    text = path.read_text("utf-8-sig")
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    sections = (value for key, value in (root.value if root else ()) if key.value == "config")
    spans = {(node.end_mark.index, len(node.value)) for config in sections for node in _at_risk(config)}
    for end, length in sorted(spans, reverse=True):
        text = f'{text[: end - length]}"{text[end - length : end]}"{text[end:]}'
    if spans:
        rewrite(path, text)
