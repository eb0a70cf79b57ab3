"""Refuses a local source that would send the project's keys or state, or an unnamed file, to a host."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hermes_stacks.errors import Problem, printable
from hermes_stacks.project.agent_files import stays_behind
from hermes_stacks.spec.stack import Stack

_PRIVATE = (".keys", ".state")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a loop


def _is_within(path: Path, folder: Path) -> bool:
    """Returns whether a path is in a folder, by name or by identity, since a Mac's names ignore case."""
    if path.is_relative_to(folder):
        return True
    there = (each for each in (path, *path.parents) if os.path.exists(each))
    return os.path.exists(folder) and any(each.samefile(folder) for each in there)


@dataclass
class _Search:
    root: Path
    bounds: list[Path]
    skips: Callable[[str], bool]
    seen: set[Path] = field(default_factory=set)

    def _fault(self, real: Path) -> str:
        for name in _PRIVATE:
            if _is_within(real, private := _real(self.root / name)):
                return f"leads to {name}"
            if _is_within(private, real):
                return f"leads to a folder that holds {name}"
        return "" if any(_is_within(real, each) for each in self.bounds) else "leads out of the project"

    def faults(self, path: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, str]]:
        """Yields each path that leads where it must not, with the reason.

        Looks at `path`, which is a source or a link, and at each link below it.
        """
        real = _real(path)
        if fault := self._fault(real):
            yield path, fault
        elif any(each.is_relative_to(real) for each in above):
            yield path, "leads in a circle"
        elif real not in self.seen:
            self.seen.add(real)
            for folder, folders, files in os.walk(path):
                folders[:] = sorted(name for name in folders if not self.skips(name))
                for name in (*folders, *sorted(name for name in files if not self.skips(name))):
                    if os.path.islink(link := Path(folder, name)):
                        yield from self.faults(link, (*above, _real(Path(folder))))


def link_problems(stack: Stack, root: Path) -> Iterator[Problem]:
    """Yields a problem for each local source or link that leads to keys or state, or out of the project.

    Opens no file. A path that the stack file itself puts outside the project may lead within itself.
    """
    sources = stack.local_sources | stack.agent.sources
    if stack.copy_from and stack.copy_from.zip:
        sources["copy_from.zip"] = stack.copy_from.zip
    for key, written in sources.items():
        path = root / os.path.expanduser(written)
        as_written = Path(os.path.abspath(path))
        is_inside = any(as_written.is_relative_to(each) for each in (os.path.abspath(root), _real(root)))
        skips = stays_behind if key.startswith("agent.skills") else lambda _: False
        search = _Search(root, [_real(root), *([] if is_inside else [_real(path)])], skips)
        for place, fault in search.faults(path):
            name = place.relative_to(root) if place.is_relative_to(root) else place
            fix = "replace the link with a copy of what the host may have, or name a folder with only that"
            yield Problem(key, f"{printable(str(name))} {fault}", fix)
