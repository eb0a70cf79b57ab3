"""A stack file and its presets, merged, remembering which file said what."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.project.yaml_file import Size, as_setting, read_yaml
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import keeping_blank_hosts
from hermes_stacks.trees import MISSING, KeyPath, Tree, lookup, map_scalars, merge

_PREFIX = "hermes:"
_PULUMI_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")
MAX_PRESETS, MAX_CHAIN, MAX_NAME = 200, 32, 100
ADDING_UP = (("approvals", "deny"), ("agent", "skills"))


@dataclass(frozen=True)
class Layer:
    file: str
    values: Tree


def _read(path: Path, root: Path, size: Size, problems: list[Problem]) -> Layer:
    file = str(path.relative_to(root) if path.is_relative_to(root) else path)
    document = read_yaml(path, file, size)
    for key in document.keys() - _PULUMI_KEYS:
        problems.append(Problem("", f"`{key}` is outside `config:`", "indent it under `config:`", file))
    config = document.get("config") or {}
    if not isinstance(config, dict):
        raise InvalidStack(
            [Problem("", "`config` must be a map", "write `hermes:backend: docker` under it", file)]
        )
    for key in config:
        # Other namespaces belong to the user's own program and providers.
        if key in Stack.model_fields or re.match(r"(?i)(?!(?-i:hermes:))herme?s?[:.]|hermes$", key):
            name = re.split("[:.]", key)[-1] if key != "hermes" else "KEY"
            problems.append(Problem("", f"`{key}` is not read", f"write `hermes:{name}`", file))
    ours = {key.removeprefix(_PREFIX): value for key, value in config.items() if key.startswith(_PREFIX)}
    if "settings" in ours:
        ours["settings"] = map_scalars(ours["settings"], as_setting)
    ours |= {key: keeping_blank_hosts(ours[key]) for key in ("env", "agent") if key in ours}
    # Pulumi saves `null` at this level as "".
    return Layer(file, {key: None if value == "" else value for key, value in ours.items()})


def _excess(name: str, trail: list[str], named: set[str]) -> tuple[str, str] | None:
    """Returns the limit that this preset breaks, and the fix."""
    if len(name) > MAX_NAME:
        return f"has a name over the limit of {MAX_NAME} characters", "give the preset a shorter one"
    if len(trail) >= MAX_CHAIN:
        return f"exceeds the limit of {MAX_CHAIN} presets in a chain", "merge some of them"
    if len(named) > MAX_PRESETS:
        return f"exceeds the limit of {MAX_PRESETS} presets for a stack", "merge some of them"
    return None


def read_layers(path: Path, root: Path, presets: Path) -> tuple[list[Layer], list[Problem]]:
    """Reads a stack file and its presets, and returns the layers and their problems.

    Presets come first, each once, and the stack last.
    """
    layers: dict[Path, Layer] = {}
    problems: list[Problem] = []
    size, named = Size(), set[str]()

    def visit(file: Path, trail: list[str]) -> None:
        layer = _read(file, root, size, problems)

        def refuse(key: str, message: str, fix: str) -> None:
            problems.append(Problem(key, message, fix, layer.file))

        if trail and layer.values.pop("secrets", None):
            refuse("secrets", "a preset holds no secret", "set it on each stack, which has its own key")
        extends = layer.values.pop("extends", None) or []
        for name in dict.fromkeys(map(str, extends if isinstance(extends, list) else [extends])):
            named.add(name)
            if excess := _excess(name, trail, named):
                raise InvalidStack([Problem("extends", *excess, layer.file)])
            preset = presets / f"{name}.yaml"
            if name in trail:
                refuse(
                    "extends",
                    f"presets form a cycle: {' > '.join([*trail, name])}",
                    "take one of them out of `extends`",
                )
            elif "/" in name or not os.path.isfile(preset):
                known = sorted(item.stem for item in presets.glob("*.yaml"))
                refuse("extends", f"there is no preset `{name}`", suggest(name, known) if known else "add it")
            elif preset not in layers:
                visit(preset, [*trail, name])
        layers[file] = layer

    visit(path, [])
    return list(layers.values()), problems


def merged(layers: list[Layer]) -> Tree:
    values: Tree = {}
    for layer in layers:
        before, values = values, merge(values, layer.values)
        for section, key in ADDING_UP:
            earlier, later = lookup(before, (section, key)), lookup(layer.values, (section, key))
            if isinstance(earlier, list) and isinstance(later, list):
                known = set(map(str, earlier))
                values[section][key] = earlier + [item for item in later if str(item) not in known]
    return values


def origins(layers: list[Layer], path: KeyPath) -> list[str]:
    """Lists the files that set this key. The last one wins."""
    return [layer.file for layer in layers if lookup(layer.values, path) not in (MISSING, None)]


def with_files(problems: list[Problem], layers: list[Layer]) -> Iterator[Problem]:
    for problem in problems:
        path = tuple(problem.key.split("[")[0].split("."))
        setters = (origins(layers, path[:length]) for length in range(len(path), 0, -1))
        yield replace(problem, file=problem.file or next(filter(None, setters), [layers[-1].file])[-1])
