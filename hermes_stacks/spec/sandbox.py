"""What a stack says about its sandbox, in words that mean the same on every backend."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import HostPath, SandboxPath, Text, Word, matching
from hermes_stacks.spec.units import CoreLimit, CountLimit, SizeLimit, is_unlimited

ImageReference = Annotated[
    Text,
    matching(
        r"[a-z0-9][a-z0-9._:/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
        "an image reference",
        "python:3.12-slim",
    ),
]


class Image(Section):
    reference: ImageReference | None = None
    """An image to pull. `image: REFERENCE` is short for this."""
    archive: Word | None = None
    """A file from `docker save`, on this machine, relative to the project."""
    build: Word | None = None
    """A folder with a Dockerfile, on this machine, relative to the project."""
    push: ImageReference | None = None
    """Builds `build` on this machine, pushes it here, and uses it by digest. A registry's login is in the
    secrets REGISTRY_USERNAME and REGISTRY_PASSWORD, which never reach the agent."""
    platform: Annotated[Text, matching(r"linux/[a-z0-9/]+", "a platform", "linux/arm64")] | None = None
    """What `push` builds for. Default: the host's architecture, and `linux/amd64` for a cloud."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.reference, self.archive, self.build))) != 1:
            raise Invalid("must name one source", "write a reference, {archive: FILE} or {build: PATH}")
        if self.push and (not self.build or "@" in self.push):
            raise Invalid("`push` names where a build goes", "write {build: PATH, push: REGISTRY/NAME:TAG}")
        return self


class Workspace(Section):
    path: HostPath | None = None
    """The agent's files, on the machine that runs the commands. It outlives `destroy`."""
    writable: bool = True
    """`false` lets commands read it only."""


class Limits(Section):
    cpus: CoreLimit | None = None
    """Cores, or `unlimited`."""
    memory: SizeLimit | None = None
    """A size, or `unlimited`."""
    processes: CountLimit | None = None
    """Processes and threads, or `unlimited`."""
    disk: SizeLimit | None = None
    """A size, or `unlimited`."""


class Mount(Section):
    source: HostPath
    """A file or folder on the host. It must exist."""
    target: SandboxPath
    """Where commands see it."""
    writable: bool = False
    """Mounts are read-only unless this is `true`."""


def _shorthand(key: str, model: type[Section]) -> BeforeValidator:
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value, json_schema_input_type=str | model
    )


def _all_unlimited(value: Any) -> Any:
    return dict.fromkeys(Limits.model_fields, value) if is_unlimited(value) else value


ImageField = Annotated[Image, _shorthand("reference", Image)]
WorkspaceField = Annotated[Workspace, _shorthand("path", Workspace)]
LimitsField = Annotated[Limits, BeforeValidator(_all_unlimited, json_schema_input_type=str | Limits)]
