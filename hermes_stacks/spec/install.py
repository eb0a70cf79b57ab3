"""Where Hermes, and the backend's plugin, come from."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Commit, HostPath, Text, Url, Version, Word, matching

_FORMS = 'write {version: V}, {pypi: "0.19.0"}, {commit: SHA, version: V} or {existing: PATH, version: V}'


class GitSource(Section):
    commit: Commit | None = None
    """The full hash to install."""
    url: Url | None = None
    """A mirror of the git repository. Default: upstream's."""
    archive: Word | None = None
    """A git bundle on this machine, relative to the project, in place of `url`."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.url and self.archive:
            raise Invalid("names both `url` and `archive`", "remove one")
        return self


class Install(GitSource):
    pypi: Version | None = None
    """Install this release from PyPI."""
    existing: HostPath | None = None
    """Use the `hermes` command at this path."""
    version: Version | None = None
    """By itself, a known release to install. With `commit` or `existing`, the version to expect."""
    untested: bool = False
    """Accept an untested Hermes if the checks pass. With no other key, use the host's own Hermes."""
    extras: list[Annotated[Text, matching(r"[a-z0-9][a-z0-9-]*", "an extra's name", "youtube")]] = []
    """More extras of the hermes-agent package. Those that the stack needs are added unasked."""
    plugin: GitSource = Field(default_factory=GitSource)
    """Where upstream's plugin for the backend comes from. bubblewrap uses it only if this key is given."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.model_fields_set == {"untested"}:
            return self
        sources = sum(map(bool, (self.pypi, self.commit, self.existing)))
        if sources > 1 or bool(self.pypi) == bool(self.version):
            unset = ". To replace a preset's `pypi`, add `pypi: null`" if self.pypi else ""
            raise Invalid("must name one source and its version", _FORMS + unset)
        if (self.pypi or self.existing) and (self.url or self.archive):
            raise Invalid("`url` and `archive` only apply to a `commit`", "remove them")
        if self.existing and self.extras:
            raise Invalid(
                "hermes-stacks installs nothing into an `existing` Hermes",
                "remove `extras`, and install them yourself",
            )
        return self

    def __bool__(self) -> bool:
        """Whether it names a Hermes. With `untested` alone, the stack has the host's own."""
        return bool(self.release)

    @property
    def release(self) -> str:
        return self.pypi or self.version or ""

    @property
    def local_sources(self) -> dict[str, str]:
        """The files of this machine that get uploaded, by their key."""
        sources = {"install.archive": self.archive, "install.plugin.archive": self.plugin.archive}
        return {key: path for key, path in sources.items() if path}
