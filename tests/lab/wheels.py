"""The hosts' offline source of Python packages."""

import importlib.util
import sys
from pathlib import Path

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.shell import run


def has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def wheelhouse(release: str) -> Path:
    """Hermes and its dependencies, for the Python of `release`."""
    options = (f"--python-version={packages.PYTHON[release]}", "--only-binary=:all:", *packages.WHEELS)

    def build(target: Path) -> None:
        python = sys.executable if has_pip() else "/usr/bin/python3"
        run(python, "-m", "pip", "download", "--quiet", "--dest", target, *options)

    return cached(f"wheels-{release}", options, build, option=f"--release {release}")
