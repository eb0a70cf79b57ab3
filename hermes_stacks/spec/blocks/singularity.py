from typing import Annotated, Self

from pydantic import model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import HostPath, Text, Url, Word, matching


class Package(Section):
    url: Url | None = None
    """Where the host downloads it."""
    file: Word | None = None
    """A file on this machine, relative to the project."""
    sha256: Annotated[Text, matching(r"[0-9a-f]{64}", "a SHA-256 checksum", "64 hexadecimal digits")]
    """The package's checksum. A package with another one is not installed."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.url) == bool(self.file):
            raise Invalid("must name one source", "write {url: URL, sha256: S} or {file: FILE, sha256: S}")
        return self


class Singularity(Section):
    definition: Word | None = None
    """A definition file on this machine, relative to the project, in place of `image`."""
    path: HostPath | None = None
    """The `apptainer` command, where it is not on the PATH of a non-interactive login. It is never
    installed."""
    package: Package | None = None
    """A .deb to install where Apptainer is missing. Debian has no package of its own."""
    scratch: HostPath | None = None
    """Holds each instance's home and /tmp, and unpacked images during a build. Your own account only."""
    cache: HostPath | None = None
    """Holds the SIF and downloaded layers. Your own account only."""

    @property
    def local_sources(self) -> dict[str, str]:
        sources = {"definition": self.definition, "package.file": self.package and self.package.file}
        return {f"singularity.{key}": path for key, path in sources.items() if path}
