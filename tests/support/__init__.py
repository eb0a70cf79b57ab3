"""Drives the product as its users do: through stack files, the command and plain `pulumi`."""

from tests.support.project import Project, Stack, lab_values
from tests.support.sabotage import Sabotage

__all__ = ["Project", "Sabotage", "Stack", "lab_values"]
