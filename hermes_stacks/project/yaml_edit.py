"""Sets and removes keys in a YAML file, and leaves every other character as it was typed.

A YAML library would write the whole file again in its own style. So the parser only says where things are.
"""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.project.yaml_file import parse_yaml, plain_value
from hermes_stacks.trees import KeyPath, Tree

_BOM = "\ufeff"


@dataclass
class _Node:
    start: int
    end: int
    column: int
    text: str | None = None
    """A scalar's value. None for any other node."""
    is_map: bool = False
    is_flow: bool = False
    inside: int = 0
    """Just after the opening brace of a map in flow style."""
    children: list["_Node"] = field(default_factory=list)

    def entry(self, name: str) -> tuple["_Node", "_Node"] | None:
        pairs = zip(self.children[::2], self.children[1::2], strict=True) if self.is_map else ()
        return next(((key, value) for key, value in pairs if key.text == name), None)


def _outline(text: str) -> _Node | None:
    """Finds where each node starts and ends. `yaml.compose` would lose the place of an alias."""
    above = [_Node(0, 0, 0)]
    for event in yaml.parse(text, Loader=yaml.CBaseLoader):
        assert event.start_mark
        assert event.end_mark
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.NodeEvent):
            node = _Node(start, start + len(text[start:end].rstrip(" \r\n")), event.start_mark.column)
            node.text = getattr(event, "value", None)
            above[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                node.is_map, node.is_flow = isinstance(event, yaml.MappingStartEvent), bool(event.flow_style)
                node.inside = end
                above.append(node)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = above.pop()
            node.end = end if node.is_flow else node.children[-1].end
    return next((root for root in above[0].children if root.is_map), None)


def _word(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w+/=:.-]*(?<!:)", text) and type(plain_value(text)) is str
    return text if is_plain else json.dumps(text)


def _nested(path: KeyPath, value: str) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


class _Text:
    """A YAML text that yields the ways to make one change, best first.

    Odd YAML may spoil one, so the caller parses each again.
    """

    def __init__(self, text: str) -> None:
        self.text, self.root = text, _outline(text)
        self.newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"

    def _after(self, pattern: str, place: int) -> int:
        found = re.compile(pattern).match(self.text, place)
        return found.end() if found else place

    def _lines(self, path: KeyPath, value: str, column: int) -> str:
        lines = [f"{' ' * (column + 2 * depth)}{_word(key)}:" for depth, key in enumerate(path)]
        return f"{self.newline.join(lines)} {_word(value)}"

    def _with_lines(self, lines: str, after: int) -> str:
        end = self._after(r"[^\r\n]*", after)
        return self.text[:end] + self.newline + lines + self.text[end:]

    def _added(self, parent: _Node, path: KeyPath, value: str) -> Iterator[str]:
        text = self.text
        if parent.is_flow:
            entry = json.dumps(_nested(path, value))[1:-1] + (", " if parent.children else "")
            entry = entry.rstrip() if text[parent.inside] in " \r\n" else entry
            yield text[: parent.inside] + entry + text[parent.inside :]
            return
        first = parent.children[0]
        lines = self._lines(path, value, first.column)
        if parent is not self.root:  # whose `config` stays last, so that people can append to the file
            comments = rf"[^\r\n]*(\s*[\r\n] {{{first.column},}}#[^\r\n]*)*"
            yield self._with_lines(lines, self._after(comments, parent.end))
        key = (parent.entry("config") or [first])[0]
        yield text[: key.start - key.column] + lines + self.newline + text[key.start - key.column :]

    def _replaced(self, parent: _Node, key: _Node, old: _Node, below: KeyPath, value: str) -> str:
        colon = self._after(r"\s*:", key.end)
        if below and not parent.is_flow:
            text = self._with_lines(self._lines(below, value, key.column + 2), old.end)
            return text[:colon] + text[old.end :]
        new = json.dumps(_nested(below, value)) if parent.is_flow else _word(value)
        space = " " if old.start == colon else ""
        return self.text[: old.start] + space + new + self.text[old.end :]

    def with_value(self, path: KeyPath, value: str) -> Iterator[str]:
        if not (node := self.root):
            ending = self.newline if self.text.strip() and self.text[-1] not in "\r\n" else ""
            yield self.text + ending + self._lines(path, value, 0) + self.newline
            return
        for depth, name in enumerate(path):
            if not (entry := node.entry(name)):
                yield from self._added(node, path[depth:], value)
                return
            if depth == len(path) - 1 or not (entry[1].is_map and entry[1].children):
                yield self._replaced(node, *entry, path[depth + 1 :], value)
                return
            node = entry[1]

    def _cut(self, start: int, end: int) -> str:
        """Removes a stretch, and its line if nothing else is on it."""
        before, after = self.text[:start], self.text[end:]
        rest = re.match(r" *(\r\n?|\n|\Z)", after)
        if not rest or before.rstrip(" ")[-1:] not in "\r\n":
            return before + after
        before = before.rstrip(" ")
        return before + after[rest.end() :] if rest[1] else before.removesuffix(self.newline)

    def without(self, path: KeyPath) -> Iterator[str]:
        old, keys = self.root or _Node(0, 0, 0), []
        for name in path:
            if not (entry := old.entry(name)):
                return
            parent, (key, old) = old, entry
            keys.append(key)
        if not parent.is_flow:
            text = self._cut(key.start - key.column, self._after(r"[^\r\n]*", old.end))
            if len(parent.children) == 2 and len(keys) > 1:  # Pulumi would read a bare key as text
                colon = self._after(r"\s*:( +&\S+)?", keys[-2].end)
                text = f"{text[:colon]} {{}}{text[colon:]}"
        elif (comma := self._after(r"\s*, *", old.end)) > old.end or key is parent.children[0]:
            text = self._cut(key.start, comma)
        else:  # the comma before the last entry goes with it
            text, end = self._cut(key.start, old.end), parent.children[parent.children.index(key) - 1].end
            text = text[:end] + re.sub(r"\A, *(?=\})|\A,", "", text[end:])
        yield text


def _changed(tree: Any, path: KeyPath, value: str | None) -> Tree:
    tree = dict(tree) if isinstance(tree, dict) else {}
    if path[1:]:
        tree[path[0]] = _changed(tree.get(path[0]), path[1:], value)
    elif value is None:
        tree.pop(path[0], None)
    else:
        tree[path[0]] = value
    return dict(tree)


def _edited_once(text: str, path: KeyPath, value: str | None, shown_as: str) -> str:
    wanted, places = _changed(parse_yaml(text, shown_as), path, value), _Text(text)
    for attempt in places.without(path) if value is None else places.with_value(path, value):
        with suppress(InvalidStack):
            if parse_yaml(attempt, shown_as) == wanted:
                return attempt
    message = f"`{'.'.join(path)}` cannot be changed without changing something else, so nothing was changed"
    fix = "write it out there, without an anchor, an alias or `<<`, and keep the file within its limits"
    raise InvalidStack([Problem("", message, fix, shown_as)])


def edited(text: str, changes: Mapping[KeyPath, str | None], shown_as: str) -> str:
    """Returns the text with each path set to its value, or removed for None."""
    bom, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
    for path, value in changes.items():
        text = _edited_once(text, path, value, shown_as)
    return bom + text


@contextmanager
def sole_editor(path: Path) -> Iterator[None]:
    """Locks a file for editing, so that our other commands wait.

    The lock is on the folder, since `rewrite` replaces the file.
    """
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def rewrite(path: Path, text: str) -> None:
    """Replaces a file's content in one step, so that no reader sees half of it."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_bytes(text.encode())
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
