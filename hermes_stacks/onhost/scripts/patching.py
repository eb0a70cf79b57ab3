"""Wraps functions of Hermes in memory, each as its module is imported. Runs in Hermes's process."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

Policy = dict[str, Any]


class Patch:
    def __init__(self, when: str, places: tuple[str, ...], required: bool, function: Any) -> None:
        self.when, self.places, self.required, self.function = when, places, required, function
        self.name: str = function.__name__.strip("_")


PATCHES: list[Patch] = []


def patch(when: str, *places: str, required: bool = False) -> Callable[[Any], Any]:
    """Declares `function(policy, original, *args, **kwargs)` as the stand-in for what is at each place.

    `when` is the key of the policy that asks for it. A place is `module:name` or `module:Class.method`, and
    `a|b` gives alternatives for different versions of Hermes. Hermes does not start without a `required` one.
    """

    def declare(function: Any) -> Any:
        PATCHES.append(Patch(when, places, required, function))
        return function

    return declare


def patches_for(policy: Policy) -> list[Patch]:
    return [each for each in PATCHES if policy.get(each.when)]


class Patcher:
    """An import hook."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.due: dict[str, list[tuple[str, Patch]]] = {}
        for each in patches_for(policy):
            for place in "|".join(each.places).split("|"):
                module, _, name = place.partition(":")
                self.due.setdefault(module, []).append((name, each))

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self.due.keys() & sys.modules.keys():
            self._apply(sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = name in self.due and PathFinder.find_spec(name, path)
        if not spec or not spec.loader:
            return None
        load = spec.loader.exec_module

        def load_and_patch(module: ModuleType) -> None:
            load(module)
            self._apply(module)

        spec.loader.exec_module = load_and_patch
        return spec

    def _apply(self, module: ModuleType) -> None:
        for name, each in self.due[module.__name__]:
            self._wrap(module, name, each)

    def _wrap(self, module: ModuleType, name: str, each: Patch) -> None:
        above, _, name = name.rpartition(".")
        owner = vars(module).get(above) if above else module
        found = inspect.getattr_static(owner, name, None)
        kind = type(found) if isinstance(found, (staticmethod, classmethod)) else None
        original: Any = getattr(found, "__func__", None) if kind else found
        applied = getattr(original, "hermes_stacks_patches", ())
        if not callable(original) or each in applied:  # one module may take it from another
            return

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return each.function(self.policy, original, *args, **kwargs)

        vars(patched)["hermes_stacks_patches"] = (*applied, each)
        setattr(owner, name, kind(patched) if kind else patched)
