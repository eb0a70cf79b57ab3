"""What two stacks of a project cannot both have on one host. The host checks again, across projects."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations, product
from pathlib import PurePosixPath
from typing import NamedTuple

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, target_layout_of
from hermes_stacks.trees import Tree

_Machine = tuple[str, int]


class _Use(NamedTuple):
    stack: str
    key: str
    machine: _Machine
    thing: str

    def is_held(self, claims: list[Tree]) -> bool:
        """Returns whether the stack already had this thing at its last `up`."""
        for claim in claims:
            site, paths = claim["site"], claim["paths"]
            held = [f"the account {site.get('account')}", *claim["exclusive"]]
            held += [*paths.values(), *claim["mounts"].values()]
            # A workspace at a provider is in no claim.
            is_unclaimed = self.key == "workspace.path" and "workspace" not in paths
            if _machine(Host.model_validate(site["host"])) == self.machine and (
                is_unclaimed or self.thing in held
            ):
                return True
        return False


_Index = dict[tuple[_Machine, str], list[_Use]]


def _machine(host: Host) -> _Machine:
    return host.address.lower(), host.port or 22


def _note(index: _Index, use: _Use) -> None:
    index[use.machine, use.thing].append(use)


class _Uses:
    def __init__(self) -> None:
        self.things: _Index = defaultdict(list)
        self.folders: _Index = defaultdict(list)
        self.mounts: _Index = defaultdict(list)

    def _add_layout(self, name: str, machine: _Machine, layout: Layout, account_key: str) -> None:
        if layout.account:
            _note(self.things, _Use(name, account_key, machine, f"the account {layout.account}"))
        if layout.home:
            _note(self.folders, _Use(name, "home", machine, layout.home))

    def add(self, context: Context) -> None:
        name, stack, layout = context.name, context.stack, context.layout
        worker = machine = _machine(stack.host)
        self._add_layout(name, machine, layout, "account.name")
        for key, thing in stack.exclusive.items():
            _note(self.things, _Use(name, key, machine, thing))
        for key, (path, _) in context.stack.shown_paths.items():
            _note(self.mounts, _Use(name, key, machine, context.layout.expand(path)))
        if stack.ssh:
            worker, layout = _machine(stack.ssh.target), target_layout_of(name, stack)
            self._add_layout(name, worker, layout, "ssh.user")
        # Your own stacks may share a workspace; clients may not.
        workspace = _Use(name, "workspace.path", worker, layout.workspace)
        _note(self.folders if layout.account else self.mounts, workspace)

    def clashes(self) -> Iterator[tuple[_Use, _Use]]:
        for users in self.things.values():
            yield from combinations(users, 2)
        for inner, outer in (
            (self.folders, self.folders),
            (self.mounts, self.folders),
            (self.folders, self.mounts),
        ):
            for (machine, path), users in inner.items():
                for above in (path, *map(str, PurePosixPath(path).parents)):
                    pairs = product(users, outer.get((machine, above), ()))
                    yield from ((user, other) for user, other in pairs if user.stack != other.stack)


def collisions(
    contexts: Iterable[Context], claims_of: Callable[[str], list[Tree]] = lambda _: []
) -> dict[str, list[Problem]]:
    """Returns, by stack, the problems of stacks that want the same thing on one host.

    A stack that alone holds the thing keeps it, and the other is refused. Otherwise both are.
    """
    uses, claims = _Uses(), cache(claims_of)
    for context in contexts:
        uses.add(context)
    found: dict[str, dict[tuple[str, str], Problem]] = defaultdict(dict)
    for first, second in uses.clashes():
        for use, other in ((first, second), (second, first)):
            if not use.is_held(claims(use.stack)) or other.is_held(claims(other.stack)):
                message = f"{first.thing} collides with the stack {other.stack} on the same host"
                problem = Problem(use.key, message, "choose another")
                found[use.stack].setdefault((use.key, first.thing), problem)
    return {name: list(problems.values()) for name, problems in found.items()}
