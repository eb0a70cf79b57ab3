"""The Pulumi program of a project that is described by stack files."""

from typing import cast

import pulumi
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.proto.resource_pb2_grpc import ResourceMonitorStub
from pulumi.runtime.settings import get_monitor

from hermes_stacks.errors import StackError

_OUTPUTS = ("home", "workspace", "launcher", "generation", "proven_at", "checks", "exposures", "ports")


def main() -> None:
    # The engine starts the providers' process only when it is first needed. Asked for a function, which
    # that process refuses, it does so now, while this one is still loading.
    monitor = cast(ResourceMonitorStub, get_monitor())
    _starting = monitor.Invoke.future(ResourceInvokeRequest(tok="pulumi-python:index:start"))
    from hermes_stacks.project.project import Project
    from hermes_stacks.resources.component import HermesStack, stop

    name = pulumi.get_stack()
    try:
        values = Project.find().load(name).values
    except StackError as error:
        stop(error)
    decrypted = pulumi.Config("hermes").get_object("secrets") or {}
    stack = HermesStack(name, values, {key: str(decrypted[key]) for key in values.get("secrets", {})})
    for output in _OUTPUTS:
        pulumi.export(output, getattr(stack, output))
    for output, value in stack._cloud_outputs.items():
        pulumi.export(output, value)
