"""Finds the archive that this code was loaded from."""

from pathlib import Path


def running_archive() -> Path:
    return Path(__file__).parents[2]
