"""The order that `promote_from` puts a project's stacks in."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from hermes_stacks.errors import Problem
from hermes_stacks.spec.base import suggest


def _chain(name: str, sources: Mapping[str, str]) -> list[str]:
    """Lists the stack and those that it is promoted from. A cycle ends with a name for the second time."""
    chain = [name]
    while chain[-1] in sources and chain[-1] not in chain[:-1]:
        chain.append(sources[chain[-1]])
    return chain


def in_order(names: Iterable[str], sources: Mapping[str, str]) -> list[str]:
    """Sorts the names so that each stack comes after the one that it is promoted from."""
    return sorted(names, key=lambda name: len(_chain(name, sources)))


def problems(sources: Mapping[str, str], known: Collection[str]) -> Iterator[tuple[str, Problem]]:
    """Yields each stack whose `promote_from` can never be met, with the problem."""
    for name, source in sources.items():
        if source not in known:
            others = [each for each in known if each != name]
            fix = suggest(source, others, f"add it with `hermes-stacks new {source}`, or remove this key")
            yield name, Problem("promote_from", f"there is no stack `{source}`", fix)
        elif (chain := _chain(name, sources))[-1] == name:
            message = f"the stacks wait for each other: {' > '.join(chain)}"
            yield name, Problem("promote_from", message, "remove this key from the one that goes first")
