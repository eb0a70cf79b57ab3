from hermes_stacks.spec.base import Section
from hermes_stacks.spec.text import Word


class Singularity(Section):
    definition: Word | None = None
    """A definition file on this machine, relative to the project, in place of `image`."""

    @property
    def local_sources(self) -> dict[str, str]:
        return {"singularity.definition": self.definition} if self.definition else {}
