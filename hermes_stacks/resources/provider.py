"""What all providers share: apply, observe and remove, on inputs that are plain data."""

import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from pulumi import dynamic

from hermes_stacks.errors import StackError
from hermes_stacks.resources.engine_link import follow_engine
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree, map_scalars


def _whole_numbers(value: Any) -> Any:
    """Turns whole floats back into ints, since the engine hands every number over as a float."""
    return map_scalars(
        value, lambda item: int(item) if isinstance(item, float) and item.is_integer() else item
    )


def _usable(state: Tree) -> Tree:
    state = _whole_numbers(state)
    return dict(with_home(state, state["machine"]["home"])) if "machine" in state else state


def drifted(drift: Mapping[str, str]) -> Tree:
    """Returns the `drift` input, which says by name what differs on the host.

    It must never hold a secret's value.
    """
    return {"drift": dict(drift)} if drift else {}


@contextmanager
def _message_only(hint: str = "") -> Iterator[None]:
    try:
        yield
    except StackError as error:
        sys.tracebacklimit = 0  # the SDK prints whatever a provider raises with its traceback
        raise Exception(f"{error}{hint}") from None


class Provider(dynamic.ResourceProvider, ABC):
    serialize_as_secret_always = False  # a provider has no fields
    outputs: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        """Creates or updates the resource, and returns its outputs."""

    @abstractmethod
    def observe(self, state: Tree) -> Tree:
        """Reads the host, and returns the inputs that differ there; see `drifted`."""

    def remove(self, state: Tree) -> None:
        return None

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        follow_engine()

    def create(self, props: Tree) -> dynamic.CreateResult:
        with _message_only():
            return dynamic.CreateResult(uuid.uuid4().hex[:12], props | self.apply(_usable(props), None))

    def update(self, _id: str, _olds: Tree, _news: Tree) -> dynamic.UpdateResult:
        with _message_only():
            return dynamic.UpdateResult(_news | self.apply(_usable(_news), _usable(_olds)))

    def read(self, id_: str, props: Tree) -> dynamic.ReadResult:
        """Refreshes the resource.

        Drift becomes an input that the program does not have, which a preview shows and `up` removes.
        """
        with _message_only("\nIf the stack file now has a new address or key, run `up --no-refresh` once."):
            found = self.observe(_usable(props))
        inputs = {key: value for key, value in props.items() if key not in self.outputs}
        return dynamic.ReadResult(id_, props, inputs=inputs | found)

    def delete(self, _id: str, _props: Tree) -> None:
        with _message_only():
            self.remove(_usable(_props))


class Retired(Provider):
    """A provider whose work `Generation` has taken over.

    In a state that still has one, the claim removes everything.
    """

    outputs = ("revision", "owned", "snapshot", "shared", "checks")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        raise NotImplementedError

    def observe(self, state: Tree) -> Tree:
        return {}
