"""A key is refused until a backend, or the plan, says that it enforces it."""

import pytest
from pydantic import Field

from hermes_stacks.backends import backend_named
from hermes_stacks.spec.sandbox import Limits, Mount, Workspace
from hermes_stacks.spec.stack import BACKEND_NAMES, Stack


class LaterLimits(Limits):
    swap: int | None = None


class LaterWorkspace(Workspace):
    executable: bool = True


class LaterMount(Mount):
    devices: bool = False


class LaterStack(Stack):
    gpus: int = 0
    limits: LaterLimits = Field(default_factory=LaterLimits)
    workspace: LaterWorkspace = Field(default_factory=LaterWorkspace)
    mounts: list[LaterMount] = Field(default_factory=list)


def refused(backend, **values):
    return [problem.key for problem in backend_named(backend).refusals(LaterStack(backend=backend, **values))]


@pytest.mark.parametrize("backend", BACKEND_NAMES)
def test_a_new_key_is_refused_once_it_is_set(backend):
    assert refused(backend) == refused(backend, gpus=0) == []
    assert refused(backend, gpus=1) == ["gpus"]
    assert refused(backend, limits={"swap": 1}) == ["limits.swap"]
    assert refused(backend, workspace={"executable": False}) == ["workspace.executable"]


def test_a_new_key_inside_an_enforced_one_is_refused():
    mount = {"source": "/data", "target": "/m"}
    assert refused("docker", mounts=[mount]) == []
    assert refused("docker", mounts=[mount | {"devices": True}]) == ["mounts.devices"]


def test_naming_it_opens_it_for_that_backend_alone(monkeypatch):
    docker = type(backend_named("docker"))
    monkeypatch.setattr(docker, "enforces", docker.enforces | {"gpus"})
    assert (refused("docker", gpus=1), refused("singularity", gpus=1)) == ([], ["gpus"])


def test_what_holds_anyway_needs_no_enforcing(load):
    assert load({"backend": "local", "limits": "unlimited", "persistent": True, "network": "open"})
