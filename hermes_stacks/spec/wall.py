"""What a stack says about the wall around Hermes's own process."""

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.text import HostPath


class Wall(Section):
    show: list[HostPath] = []
    """More of the host's files that Hermes itself may read, such as a certificate that `settings` names."""
