"""The hosts' offline source of Python packages."""

import importlib.util
import sys
from pathlib import Path

from packaging.requirements import Requirement

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.shell import run


def has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def _download(name: str, release: str, *wanted: str) -> Path:
    options = (f"--python-version={packages.PYTHON[release]}", "--only-binary=:all:", *wanted)

    def build(target: Path) -> None:
        python = sys.executable if has_pip() else "/usr/bin/python3"
        run(python, "-m", "pip", "download", "--quiet", "--dest", target, *options)

    return cached(f"{name}-{release}", options, build, option=f"--release {release}")


def wheelhouse(release: str) -> Path:
    """Hermes and its dependencies, for the Python of `release`."""
    return _download("wheels", release, *packages.WHEELS)


def own_wheelhouse() -> Path:
    """What hermes-stacks itself needs, for tests that install it on a host."""
    pins = Path(__file__).parents[2] / "requirements/runtime.txt"
    python = dict.fromkeys(
        ("python_version", "python_full_version"), packages.PYTHON[packages.DEFAULT_RELEASE]
    )
    # pip would judge the markers by this machine's Python.
    lines = (Requirement(line) for line in pins.read_text().splitlines() if line[:1].isalpha())
    wanted = [f"{pin.name}{pin.specifier}" for pin in lines if not pin.marker or pin.marker.evaluate(python)]
    return _download("own-wheels", packages.DEFAULT_RELEASE, "--no-deps", *wanted)
