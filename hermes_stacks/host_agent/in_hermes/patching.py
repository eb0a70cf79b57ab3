"""Wraps functions of Hermes in memory, each as its module is imported. Runs in Hermes's process."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from hermes_stacks.host_agent.in_hermes.adapters import current_place

Policy = dict[str, Any]
_WILL_NOT_START = 78  # on which the unit fails, and does not try again


class Patch:
    def __init__(self, when: str, places: tuple[str, ...], required: bool, function: Any) -> None:
        self.when, self.places, self.required, self.function = when, places, required, function
        self.name: str = function.__name__.strip("_")

    @functools.cached_property
    def places_here(self) -> list[str]:
        """The patch's places, by the names that the Hermes of this process has for them."""
        return ["|".join(map(current_place, places.split("|"))) for places in self.places]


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


class PatchError(Exception):
    def __init__(self, unpatched: list[str]) -> None:
        super().__init__(
            f"This Hermes lacks what a required patch wraps, so it does not start: {'; '.join(unpatched)}. "
            "Upgrade hermes-stacks, or pin another Hermes with `install.version`."
        )

    def stop_hermes(self) -> NoReturn:
        """Prints the error and exits at once, since Hermes catches what an import raises, and goes on."""
        os.write(2, f"hermes-stacks: {self}\n".encode())
        os._exit(_WILL_NOT_START)


@functools.cache
def _source_of(module: str) -> bytes:
    """Reads a module's source without running it or the packages above it. Returns b"" if it has none."""
    package, *steps = module.split(".")
    with contextlib.suppress(AttributeError, ImportError, OSError, TypeError, ValueError):
        found: Any = PathFinder.find_spec(package) or importlib.util.find_spec(package)
        for step in steps:
            found = PathFinder.find_spec(step, list(found.submodule_search_locations))
        return Path(found.origin).read_bytes()
    return b""


def _is_in_source(place: str) -> bool:
    module, _, name = place.partition(":")
    source, (above, _, name) = _source_of(module), name.rpartition(".")
    start = "  " if above else "\n"
    wanted = [(f"{start}def {name}(", f"{start}async def {name}(")]
    wanted += [(f"\nclass {above}(", f"\nclass {above}:")] if above else []
    return all(any(text.encode() in source for text in either) for either in wanted)


class Patcher:
    """An import hook that applies the patches. It calls `on_change` whenever one has been applied."""

    def __init__(self, policy: Policy, on_change: Callable[[Patcher], None] = lambda _: None) -> None:
        self.policy, self.on_change = policy, on_change
        self.due: dict[str, list[tuple[str, Patch]]] = {}
        self.wrapped: set[tuple[Patch, str]] = set()
        self.loaded: set[str] = set()
        self.promised: set[tuple[Patch, str]] = set()  # required, and seen in a module's source
        for each in patches_for(policy):
            for place in "|".join(each.places_here).split("|"):
                module, _, name = place.partition(":")
                self.due.setdefault(module, []).append((name, each))

    def install(self) -> None:
        """Installs the hook and patches loaded modules.

        Raises PatchError if a required patch has no place.
        """
        sys.meta_path.insert(0, self)
        for name in self.due.keys() & sys.modules.keys():
            self._apply(sys.modules[name])
        unpatched = [
            f"{each.name} at {places.replace('|', ' or ')}"
            for each in patches_for(self.policy)
            for places in each.places_here
            if each.required and not self._will_apply(each, places.split("|"))
        ]
        _source_of.cache_clear()
        if unpatched:
            raise PatchError(unpatched)
        self.on_change(self)

    def _will_apply(self, each: Patch, places: list[str]) -> bool:
        """Tells whether the patch applies at one of the places, now or when its module is imported.

        Loading Hermes takes seconds, so a module is imported only if its source does not show the answer.
        """
        seen = {(each, at) for at in places if at.partition(":")[0] not in sys.modules and _is_in_source(at)}
        self.promised |= seen
        for place in places:
            if seen or any((each, at) in self.wrapped for at in places):
                break
            with contextlib.suppress(Exception):
                importlib.import_module(place.partition(":")[0])
        return bool(seen) or any((each, at) in self.wrapped for at in places)

    def states(self) -> dict[str, str]:
        """Returns each patch's state: `applied`, `waiting` for its module, or `absent` from this Hermes."""

        def state(each: Patch, places: list[str]) -> str:
            if any((each, at) in self.wrapped for at in places):
                return "applied"
            return "absent" if all(at.partition(":")[0] in self.loaded for at in places) else "waiting"

        order = ("absent", "waiting", "applied")
        return {
            each.name: min((state(each, places.split("|")) for places in each.places_here), key=order.index)
            for each in patches_for(self.policy)
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name in self.due else []
        others = (finder for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not spec or not spec.loader:
            return None
        spec.loader = _PatchingLoader(spec.loader, self._apply)
        return spec

    def _apply(self, module: ModuleType) -> None:
        for name, each in self.due[module.__name__]:
            at = (each, f"{module.__name__}:{name}")
            if self._wrap(module, name, each):
                self.wrapped.add(at)
            elif at in self.promised:
                PatchError([f"{each.name} at {at[1]}"]).stop_hermes()
        self.loaded.add(module.__name__)
        self.on_change(self)

    def _wrap(self, module: ModuleType, name: str, each: Patch) -> bool:
        above, _, name = name.rpartition(".")
        owner = vars(module).get(above) if above else module
        found = inspect.getattr_static(owner, name, None)
        kind = type(found) if isinstance(found, (staticmethod, classmethod)) else None
        original: Any = getattr(found, "__func__", None) if kind else found
        applied = getattr(original, "hermes_stacks_patches", ())
        if not callable(original) or each in applied:  # one module may take it from another
            return callable(original)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return each.function(self.policy, original, *args, **kwargs)

        vars(patched)["hermes_stacks_patches"] = (*applied, each)
        setattr(owner, name, kind(patched) if kind else patched)
        return True


class _PatchingLoader:
    """A wrapper that patches a module once it has run. The loader stays as it is: others may share it."""

    def __init__(self, loader: Any, after: Callable[[ModuleType], None]) -> None:
        self._loader, self._after = loader, after

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._after(module)
