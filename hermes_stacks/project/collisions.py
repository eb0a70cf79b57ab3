"""What two stacks of a project cannot both have on one host. The host checks again, across projects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import Layout, target_layout_of

_Machine = tuple[str, int]
_Use = tuple[str, str]  # the stack, and its key


def _machine(host: Host) -> _Machine:
    return host.address.lower(), host.port or 22


class _Uses:
    def __init__(self) -> None:
        self.things: dict[tuple[_Machine, str], list[_Use]] = defaultdict(list)
        self.folders: dict[tuple[_Machine, str], list[_Use]] = defaultdict(list)
        self.mounts: dict[tuple[_Machine, str], list[_Use]] = defaultdict(list)

    def _add_layout(self, name: str, machine: _Machine, layout: Layout, account_key: str) -> None:
        if layout.account:
            self.things[machine, f"the account {layout.account}"].append((name, account_key))
        if layout.home:
            self.folders[machine, layout.home].append((name, "home"))

    def add(self, context: Context) -> None:
        name, stack, layout = context.name, context.stack, context.layout
        worker = machine = _machine(stack.host)
        self._add_layout(name, machine, layout, "account.name")
        for port in stack.ports:
            self.things[machine, f"port {port}"].append((name, "gateway.api.port"))
        for index, mount in enumerate(context.mounts):
            self.mounts[machine, mount.source].append((name, f"mounts[{index}].source"))
        if stack.ssh:
            worker, layout = _machine(stack.ssh.target), target_layout_of(name, stack)
            self._add_layout(name, worker, layout, "ssh.user")
        # Your own stacks may share a workspace; clients may not.
        (self.folders if layout.account else self.mounts)[worker, layout.workspace].append(
            (name, "workspace.path")
        )

    def clashes(self) -> Iterator[tuple[str, _Use, _Use]]:
        for (_, thing), users in self.things.items():
            yield from ((thing, users[0], later) for later in users[1:])
        for inner, outer in (
            (self.folders, self.folders),
            (self.mounts, self.folders),
            (self.folders, self.mounts),
        ):
            for (machine, path), users in inner.items():
                for above in (path, *map(str, PurePosixPath(path).parents)):
                    if others := outer.get((machine, above)):
                        yield from ((path, user, others[0]) for user in users if user[0] != others[0][0])


def collisions(contexts: Iterable[Context]) -> dict[str, list[Problem]]:
    uses = _Uses()
    for context in contexts:
        uses.add(context)
    found: dict[str, dict[Problem, None]] = defaultdict(dict)
    for what, first, second in uses.clashes():
        for (name, key), (other, _) in ((first, second), (second, first)):
            found[name][
                Problem(key, f"{what} collides with the stack {other} on the same host", "choose another")
            ] = None
    return {name: list(problems) for name, problems in found.items()}
