"""The hosts' offline source of Python packages."""

import importlib.util
import json
import platform
import runpy
import sys
from pathlib import Path

from packaging.requirements import Requirement

from hermes_stacks.hermes.extras import NARROWER
from hermes_stacks.hermes.locks import APPRISE_LOCK, BROKER_LOCK, HERMES_LOCK, INSTALLER_LOCK, UV_LOCK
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


def locked(*wanted: str) -> list[str]:
    """The pins that the role installs on a lab host, for Hermes with these requirements."""
    requirements = runpy.run_path(str(HERMES_LOCK.with_name("requirements.py")))["requirements"]
    target = f"linux-{platform.machine()}-{packages.PYTHON}"
    lines = requirements(json.loads(HERMES_LOCK.read_text()), [packages.HERMES[0], *wanted], target)
    return [line.split()[0] for line in lines]


def pin_in(lock: Path) -> str:
    return lock.read_text().splitlines()[1].split()[0]


def _for_every_host() -> list[str]:
    """No wheel may need a glibc newer than bullseye's 2.31."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(31, 16, -1))]
    return [*(f"--platform={tag}_{platform.machine()}" for tag in tags), "--no-deps"]


def wheelhouse() -> Path:
    """Hermes and its dependencies."""
    pins = [*locked(*packages.HERMES), pin_in(INSTALLER_LOCK)]
    return download_wheels("wheels", *_for_every_host(), *pins, *packages.WHEELS)


def broker_wheels() -> Path:
    pins = [line.split()[0] for line in BROKER_LOCK.read_text().splitlines() if line[:1].isalpha()]
    return download_wheels("broker-wheels", *_for_every_host(), *pins)


def apprise_wheels() -> Path:
    pins = [line.split()[0] for line in APPRISE_LOCK.read_text().splitlines() if line[:1].isalpha()]
    return download_wheels("apprise-wheels", *_for_every_host(), *pins)


def extra_wheels() -> Path:
    """For a bot with MCP servers and a web search, as they are locked."""
    pins = locked("hermes-agent[mcp]==0.19.0", "hermes-agent[firecrawl]==0.19.0", TELEGRAM)
    return download_wheels("extras", "--no-deps", *pins, pin_in(UV_LOCK))


def provider_wheels() -> Path:
    """The client libraries of Anthropic, Slack and Discord, as they are locked."""
    extras = (f"hermes-agent[{name}]==0.19.0" for name in ("anthropic", "slack"))
    pins = set(locked(*extras, *NARROWER["discord"][1].split())) - set(locked(*packages.HERMES))
    return download_wheels("providers", "--no-deps", *sorted(pins))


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
