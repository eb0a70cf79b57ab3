"""The stacks that a user's own Pulumi program made with `HermesStack`. Their settings come from its state."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.project.layers import Layer
from hermes_stacks.project.loading import StackFile, context_of
from hermes_stacks.project.state import State


@dataclass(frozen=True)
class Component:
    name: str
    pulumi_stack: str
    settings: object
    """As JSON, unless the program made them secret."""

    def load(self, root: Path, *, sources: bool) -> StackFile:
        place = f"the state of {self.pulumi_stack}"
        if not isinstance(self.settings, str):
            fix = "pass a secret Output in `secrets`, and wrap any other in `pulumi.Output.unsecret`"
            raise InvalidStack([Problem("", f"the settings of {self.name} are encrypted", fix, place)])
        values = json.loads(self.settings)
        context = context_of(self.name, values, root, None if sources else {})
        return StackFile(context, values, [Layer(place, values)], made_by=self.pulumi_stack)


@cache
def components(root: Path) -> list[Component]:
    state = State(root, is_users=True)
    return [
        Component(generation["urn"].rpartition("::")[2], name, generation.get("stack"))
        for name in state.names()
        for generation in state.exported(name).resources("Generation")
    ]


def named(root: Path, name: str) -> list[Component]:
    """Finds the components of the Pulumi stack of that name, or else those that have the name themselves."""
    found = components(root)
    return [each for each in found if each.pulumi_stack == name] or [
        each for each in found if each.name == name
    ]


def names(root: Path) -> list[str]:
    """Names each component by its Pulumi stack where it is alone in that, and else by its own name."""
    found = components(root)
    return sorted(
        {each.pulumi_stack if named(root, each.pulumi_stack) == [each] else each.name for each in found}
    )
