"""The hosts' offline copy of the conda-forge packages that make up our pinned Python."""

import platform
import sys
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.shell import run
from tests.lab.wheels import wheelhouse

MIRROR = "/mnt/lab/conda"
ROLE_FILES = Path(__file__).parents[2] / "roles/hermes_venv/files"
PLATFORM = {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")
# With the role's own code, so that its downloads run for real, which a host cannot do.
DOWNLOAD = """
import asyncio, pathlib, sys
sys.path[:0] = sys.argv[1:3]
from install_python import download, pinned
for path, digest in pinned(sys.argv[3], sys.argv[4]).items():
    asyncio.run(download(path, digest, pathlib.Path("conda-forge")))
"""


def conda_mirror() -> Path:
    pins = (ROLE_FILES / "python-pins.txt").read_text()

    def build(target: Path) -> None:
        (wheel,) = wheelhouse().glob("py_rattler-*.whl")
        run(sys.executable, "-m", "zipfile", "--extract", wheel, target / "tools")
        run(sys.executable, "-B", "-c", DOWNLOAD, target / "tools", ROLE_FILES, pins, PLATFORM, cwd=target)
        run("rm", "-r", target / "tools")

    return cached("conda", (pins, PLATFORM), build, option="--all-releases")
