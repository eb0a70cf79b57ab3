"""Where the first `up` takes an agent's memory from."""

from typing import Annotated, Self

from pydantic import model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Text, Word, matching


class CopyFrom(Section):
    user: Annotated[Text, matching(r"\w[\w.@-]*", "a user's name", "ada")] | None = None
    """The user on `host` whose Hermes it is."""
    home: Annotated[Text, matching(r"/.*", "an absolute path", "/home/ada/.hermes")] | None = None
    """Its Hermes home. It is only read, and as that user."""
    zip: Word | None = None
    """A file from `hermes backup` on this machine, relative to the project, in place of `user` and `home`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not bool(self.user) == bool(self.home) != bool(self.zip):
            raise Invalid("must name one source", "write {user: NAME, home: PATH} or {zip: FILE}")
        return self
