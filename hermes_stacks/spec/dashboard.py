"""Hermes's web dashboard."""

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.gateway import Domain


class Dashboard(Section):
    domain: Domain | None = None
    """Also serves it over HTTPS under this name, which must lead to the host."""
