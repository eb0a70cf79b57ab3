"""Installs the pinned Python from conda-forge. Needs py-rattler. Usage: install_python.py PREFIX < PINS"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import rattler
from rattler.package_streaming import download_to_path

CONDA_SETTINGS = ("~/.condarc", "/etc/conda/.condarc", "/etc/conda/condarc")
SYSTEM_AUTHORITIES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def channel_url() -> str:
    """At the mirror that conda would use, if one is set."""
    files = (Path(name).expanduser() for name in CONDA_SETTINGS)
    settings = "\n".join(file.read_text() for file in files if os.access(file, os.R_OK))
    if mirror := re.search(r"""^channel_alias:\s*["']?([^\s"']+)""", settings, re.MULTILINE):
        return f"{mirror[1].rstrip('/')}/conda-forge/"
    return str(rattler.Channel("conda-forge").base_url)


def pinned(pins: str, platform: str) -> dict[str, str]:
    """The SHA-256 of each package, by its path in the channel."""
    rows = (line.split() for line in pins.splitlines() if not line.startswith("#"))
    return {path: digest for system, path, digest in rows if system == platform}


async def download(path: str, digest: str, folder: Path) -> Path:
    url, target = channel_url() + path, folder / path
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if url.startswith("file:"):
            with urlopen(url) as source:
                target.write_bytes(source.read())
        else:
            await download_to_path(rattler.Client(), url, target)
    except Exception as error:  # rattler's errors have no common class
        reason = re.sub(r"//[^/@\s]*@|/t/[^/\s]+(?=/)", "/***/", str(error))  # a mirror's login
        raise SystemExit(
            f"{path} could not be downloaded from conda-forge: {reason}\n"
            "Set `channel_alias` in /etc/conda/.condarc or ~/.condarc to a mirror that this host reaches."
        ) from None
    if hashlib.sha256(target.read_bytes()).hexdigest() != digest:
        raise SystemExit(f"{path} is not the file that was pinned. Check the host's mirror of conda-forge.")
    return target


def record(package: Path) -> rattler.RepoDataRecord:
    name, version, build = package.stem.rsplit("-", 2)
    described = rattler.PackageRecord(name, version, build, 0, package.parent.name)
    return rattler.RepoDataRecord(described, package.name, package.as_uri(), package.parents[1].as_uri())


async def install(prefix: Path, pins: str) -> None:
    platform = str(rattler.Platform.current())
    if not (packages := pinned(pins, platform)):
        raise SystemExit(f"No Python is pinned for {platform}.")
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        files = [await download(path, digest, Path(scratch)) for path, digest in packages.items()]
        await rattler.install(
            [record(file) for file in files], prefix, cache_dir=Path(scratch, "cache"), show_progress=False
        )
    # Trust whom the host trusts, as its own Python does.
    if authorities := next(filter(os.path.exists, SYSTEM_AUTHORITIES), None):
        (prefix / "ssl/cert.pem").unlink()
        (prefix / "ssl/cert.pem").symlink_to(authorities)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.stdin.read()))
