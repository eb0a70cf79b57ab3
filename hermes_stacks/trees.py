"""Nested maps, addressed by paths of keys."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Tree = dict[str, Any]
KeyPath = tuple[str, ...]
MISSING: Any = object()


def leaves(tree: Mapping[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yields the path and the value of each leaf. Lists and empty maps count as leaves."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def scalars(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each scalar in a value with its key path. A list's items have the path of the list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from scalars(item, (*path, key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from scalars(item, path)
    else:
        yield path, value


def lookup(tree: Any, path: KeyPath) -> Any:
    for key in path:
        if not isinstance(tree, dict) or key not in tree:
            return MISSING
        tree = tree[key]
    return tree


def merge(base: Mapping[str, Any], override: Mapping[str, Any]) -> Tree:
    """Returns `base` with `override` applied: maps merge, anything else replaces, and None unsets."""
    merged = dict(base)
    for key, value in override.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            below = merged.get(key)
            merged[key] = merge(below if isinstance(below, dict) else {}, value)
        else:
            merged[key] = value
    return merged


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_scalars(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_scalars(item, change) for item in value]
    return change(value)


def without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_none(item) for key, item in value.items() if item is not None}
    return list(map(without_none, value)) if isinstance(value, list) else value
