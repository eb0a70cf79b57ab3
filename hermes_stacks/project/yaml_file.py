"""Reads a stack file or preset so that values stay as they were typed.

The engine's own reading turns `0.20` into 0.2 and `022` into 18, so only secrets are taken from it.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.spec.text import AmbiguousWord, NumberAsTyped

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_CHARACTERS = 2_000_000
_CONSTANTS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}


def plain_value(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text.lower() in ("true", "false", "yes", "no", "on", "off"):
        return AmbiguousWord(text)
    # Pulumi carries numbers as floats, so a longer one, such as a chat id, stays text.
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    is_number = re.fullmatch(
        r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+(e[-+]?[0-9]{1,2})?|[1-9][0-9]*e[-+][0-9]{1,2})", text
    )
    return NumberAsTyped(text) if is_number else text


def as_setting(value: Any) -> Any:
    """Converts a scalar under `settings` to the boolean or number that YAML would read.

    Hermes's own keys have no known type, so there a value means what YAML says.
    """
    if isinstance(value, AmbiguousWord) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return float(value) if isinstance(value, NumberAsTyped) else value


def _crashes_pulumi(plain: str) -> bool:
    if re.fullmatch(r"[0-9]{19,20}", plain):
        return 2**63 <= int(plain) < 2**64
    return bool(re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", plain))


@dataclass
class Size:
    """Counts what has been read, with aliases expanded. A stack file shares one with its presets."""

    values: int = 0
    characters: int = 0


class _Reader:
    def __init__(self, shown_as: str, size: Size | None = None) -> None:
        self.shown_as, self.size = shown_as, size or Size()

    def fail(self, message: str, fix: str, line: int | None = None) -> NoReturn:
        file = self.shown_as if line is None else f"{self.shown_as}:{line + 1}"
        raise InvalidStack([Problem("", message, fix, file)]) from None

    def exceed(self, limit: str) -> NoReturn:
        self.fail(
            f"exceeds the limit of {limit}, with presets added and aliases expanded",
            "repeat less, and keep long texts in files of their own",
        )

    def survey(self, text: str) -> None:
        """Refuses what would take too much memory or recursion to compose."""
        depth = nodes = 0
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            nodes += isinstance(event, yaml.NodeEvent)
            if nodes > 2 * MAX_VALUES:  # each value may have a key
                self.exceed(f"{MAX_VALUES:,} values")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                self.fail(f"nests more than {MAX_DEPTH} levels deep", "flatten it")

    def count(self, text: str) -> None:
        self.size.characters += len(text)
        if self.size.characters > MAX_CHARACTERS:
            self.exceed(f"{MAX_CHARACTERS:,} characters")

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self.size.values += 1
        if self.size.values > MAX_VALUES:
            self.exceed(f"{MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            self.exceed(f"{MAX_DEPTH} levels")
        if isinstance(node, yaml.ScalarNode):
            self.count(node.value)
            if not node.tag.endswith(":str"):
                self.fail(f"has the tag {node.tag}", "put the value in quotes", node.start_mark.line)
            if not node.style and _crashes_pulumi(node.value):
                self.fail("has a number that crashes Pulumi", "put it in quotes", node.start_mark.line)
            return node.value if node.style else plain_value(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            line = key.start_mark.line
            if not isinstance(key, yaml.ScalarNode):
                self.fail("has a map where a key belongs", "put a value with {{ }} in quotes", line)
            self.count(key.value)
            if key.value in own:
                self.fail(f"has `{key.value}` twice", "keep one of them", line)
            value = self.build(value_node, depth + 1)
            bases = value if isinstance(value, list) else [value]
            if key.value == "<<" and all(isinstance(base, dict) for base in bases):
                inherited = {name: item for base in reversed(bases) for name, item in base.items()}
            else:
                own[key.value] = value
        return inherited | own


def parse_yaml(text: str, shown_as: str, size: Size | None = None) -> dict[str, Any]:
    reader = _Reader(shown_as, size)
    try:
        reader.survey(text)
        root = yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.reader.ReaderError:
        reader.fail("is not UTF-8 text", "save it as UTF-8")
    except yaml.MarkedYAMLError as error:
        reader.fail(
            f"is not valid YAML: {error.problem}",
            "indent with spaces, and put a value with * : # { or [ in quotes",
            error.problem_mark.line if error.problem_mark else None,
        )
    document = root and reader.build(root)
    if document is not None and not isinstance(document, dict):
        reader.fail("must be a map of keys", "start it with `config:`")
    return document or {}


def read_yaml(path: Path, shown_as: str, size: Size | None = None) -> dict[str, Any]:
    fail = _Reader(shown_as).fail
    try:
        if path.stat().st_size > MAX_BYTES:
            fail("is larger than 1 MiB", "check that it is the right file")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        fail(f"cannot be read: {error.strerror}", "check its name and permissions")
    except UnicodeDecodeError:
        fail("is not UTF-8 text", "save it as UTF-8")
    return parse_yaml(text, shown_as, size)
