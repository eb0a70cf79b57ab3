"""Where Hermes comes from."""

from typing import Self

from pydantic import model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import HostPath, Version


class Install(Section):
    pypi: Version | None = None
    """Install this release from PyPI."""
    existing: HostPath | None = None
    """Use the `hermes` command at this path."""
    version: Version | None = None
    """The version that `existing` is. The proof holds the host to it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.pypi) == bool(self.existing) or bool(self.pypi) == bool(self.version):
            raise Invalid(
                "must name one source and its version",
                'write {pypi: "0.19.0"} or {existing: PATH, version: V}',
            )
        return self

    @property
    def release(self) -> str:
        return self.pypi or self.version or ""

    @property
    def local_sources(self) -> dict[str, str]:
        """The files of this machine that get uploaded, by their key."""
        return {}
