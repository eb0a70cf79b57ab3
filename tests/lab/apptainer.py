"""Apptainer from conda-forge, because Debian 12 and 13 do not package it."""

import shutil
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.shell import LabError, run

PREFIX = "/opt/apptainer"
OPTIONS = (f"--relocate-prefix={PREFIX}", "--override-channels", "--channel=conda-forge", "apptainer")


def apptainer_prefix() -> Path:
    """An installation that works when mounted at PREFIX."""
    return cached("apptainer", OPTIONS, _build, option="--apptainer") / "prefix"


def _build(target: Path) -> None:
    if not shutil.which("micromamba"):
        raise LabError("Apptainer comes from conda-forge: put micromamba on PATH")
    downloads, prefix = target / "downloads", target / "prefix"
    run("micromamba", "create", "--yes", "--quiet", "--root-prefix", downloads, "--prefix", prefix, *OPTIONS)
    shutil.rmtree(downloads, ignore_errors=True)
    run("chmod", "-R", "a+rX", prefix)
