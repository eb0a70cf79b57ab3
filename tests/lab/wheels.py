"""The hosts' offline source of Python packages."""

import importlib.util
import platform
import sys
from pathlib import Path

from packaging.requirements import Requirement

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.shell import run

TELEGRAM = "python-telegram-bot[webhooks]==22.6"


def has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def download_wheels(name: str, *wanted: str, python: str = packages.PYTHON) -> Path:
    options = (f"--python-version={python}", "--only-binary=:all:", *wanted)

    def build(target: Path) -> None:
        run(
            sys.executable if has_pip() else "/usr/bin/python3",
            "-m",
            "pip",
            "download",
            "--quiet",
            "--dest",
            target,
            *options,
        )

    return cached(name, options, build)


def wheelhouse() -> Path:
    """Hermes and its dependencies, for every host: none needs a glibc newer than bullseye's 2.31."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(31, 16, -1))]
    return download_wheels(
        "wheels", *(f"--platform={tag}_{platform.machine()}" for tag in tags), *packages.WHEELS
    )


def extra_wheels() -> Path:
    """For a bot with MCP servers and a web search, as Hermes 0.19.0 pins them."""
    return download_wheels("extras", "hermes-agent[mcp,firecrawl]==0.19.0", TELEGRAM, "uv==0.13.15")


def time_server_wheels() -> Path:
    """The MCP project's own example of a server."""
    return download_wheels("time-server", "mcp-server-time==2026.10.19")


def own_wheelhouse(python: str = packages.PYTHON) -> Path:
    """What hermes-stacks itself needs, for tests that install it on a host."""
    pins = Path(__file__).parents[2] / "requirements/runtime.txt"
    there = dict.fromkeys(("python_version", "python_full_version"), python)
    # pip would judge the markers by this machine's Python.
    lines = (Requirement(line) for line in pins.read_text().splitlines() if line[:1].isalpha())
    wanted = [f"{pin.name}{pin.specifier}" for pin in lines if not pin.marker or pin.marker.evaluate(there)]
    return download_wheels(f"own-wheels-{python}", "--no-deps", *wanted, python=python)
