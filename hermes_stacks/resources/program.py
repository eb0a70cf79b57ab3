"""The Pulumi program of a project that is described by stack files."""

import pulumi

from hermes_stacks.errors import StackError
from hermes_stacks.project.project import Project
from hermes_stacks.resources.component import HermesStack, stop


def main() -> None:
    name = pulumi.get_stack()
    try:
        values = Project.find().load(name).values
    except StackError as error:
        stop(error)
    decrypted = pulumi.Config("hermes").get_object("secrets") or {}
    stack = HermesStack(name, values, {key: str(decrypted[key]) for key in values.get("secrets", {})})
    for output in (
        "home",
        "workspace",
        "launcher",
        "generation",
        "proven_at",
        "checks",
        "exposures",
        "ports",
    ):
        pulumi.export(output, getattr(stack, output))
    for output, value in stack._cloud_outputs.items():
        pulumi.export(output, value)
