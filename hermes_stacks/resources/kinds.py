"""The component's children, as Pulumi names them."""

from typing import ClassVar

import pulumi
from pulumi import dynamic

from hermes_stacks.resources.claim import ClaimProvider
from hermes_stacks.resources.credential import CredentialProvider
from hermes_stacks.resources.generation import GenerationProvider
from hermes_stacks.resources.provider import Provider
from hermes_stacks.trees import Tree


class Child(dynamic.Resource):
    provider_class: ClassVar[type[Provider]]
    earlier_name: ClassVar[str] = ""
    """The name of its type in an earlier release's state."""


class Credential(Child, module="hermes", name="Credential"):
    provider_class = CredentialProvider
    scopes: pulumi.Output[list[str]]
    exclusive_scopes: pulumi.Output[list[str]]


class Claim(Child, module="hermes", name="Claim"):
    provider_class = ClaimProvider
    machine: pulumi.Output[Tree]
    hermes_version: pulumi.Output[str]
    ports: pulumi.Output[Tree]
    wall_obstacle: pulumi.Output[str]


class Generation(Child, module="hermes", name="Generation"):
    provider_class = GenerationProvider
    earlier_name = "Home"
    number: pulumi.Output[int]
    proven_at: pulumi.Output[str]
    checks: pulumi.Output[list[Tree]]
