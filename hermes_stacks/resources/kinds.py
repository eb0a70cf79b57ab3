"""The component's children, as Pulumi names them."""

from typing import ClassVar

import pulumi
from pulumi import dynamic

from hermes_stacks.resources.claim import ClaimProvider
from hermes_stacks.resources.credential import CredentialProvider
from hermes_stacks.resources.gateway import GatewayProvider
from hermes_stacks.resources.home import HomeProvider
from hermes_stacks.resources.proof import ProofProvider
from hermes_stacks.resources.provider import Provider
from hermes_stacks.resources.substrate import SubstrateProvider
from hermes_stacks.trees import Tree


class Child(dynamic.Resource):
    provider_class: ClassVar[type[Provider]]
    revision: pulumi.Output[str]


class Credential(Child, module="hermes", name="Credential"):
    provider_class = CredentialProvider
    scopes: pulumi.Output[list[str]]
    exclusive_scopes: pulumi.Output[list[str]]


class Claim(Child, module="hermes", name="Claim"):
    provider_class = ClaimProvider
    machine: pulumi.Output[Tree]
    hermes_version: pulumi.Output[str]


class Substrate(Child, module="hermes", name="Substrate"):
    provider_class = SubstrateProvider
    shared: pulumi.Output[Tree]


class Home(Child, module="hermes", name="Home"):
    provider_class = HomeProvider


class Proof(Child, module="hermes", name="Proof"):
    provider_class = ProofProvider
    checks: pulumi.Output[list[Tree]]


class Gateway(Child, module="hermes", name="Gateway"):
    provider_class = GatewayProvider
