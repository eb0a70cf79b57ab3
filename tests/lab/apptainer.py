"""Apptainer from conda-forge, because Debian 12 and 13 do not package it."""

import shutil
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.shell import LabError, run

PREFIX = "/opt/apptainer"
OPTIONS = (f"--relocate-prefix={PREFIX}", "--override-channels", "--channel=conda-forge", "apptainer")
# Compressing is most of the time that an image takes to build.
MKSQUASHFS = """#!/bin/sh
case $1 in -*) exec "$0.real" "$@" ;; esac
source=$1 target=$2
shift 2
exec "$0.real" "$source" "$target" -noDataCompression -noFragmentCompression "$@"
"""


def apptainer_prefix() -> Path:
    """An installation that works when mounted at PREFIX."""
    return cached("apptainer", (OPTIONS, MKSQUASHFS), _build, option="--apptainer") / "prefix"


def _build(target: Path) -> None:
    if not shutil.which("micromamba"):
        raise LabError("Apptainer comes from conda-forge: put micromamba on PATH")
    downloads, prefix = target / "downloads", target / "prefix"
    run("micromamba", "create", "--yes", "--quiet", "--root-prefix", downloads, "--prefix", prefix, *OPTIONS)
    shutil.rmtree(downloads, ignore_errors=True)
    (program := prefix / "bin/mksquashfs").rename(f"{program}.real")
    program.write_text(MKSQUASHFS)
    program.chmod(0o755)
    run("chmod", "-R", "a+rX", prefix)
