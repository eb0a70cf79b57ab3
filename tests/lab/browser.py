"""What a host needs to install the agent's browser, and what a lab's package registries serve."""

import hashlib
from pathlib import Path
from urllib.request import urlretrieve

from hermes_stacks.hermes.versions import BROWSER_DRIVER, BROWSER_DRIVER_SHA256
from hermes_stacks.spec.registries import address_of
from tests.lab.cache import cached
from tests.lab.debian import flat_repository
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.shell import LabError

REPOSITORY, DRIVER = "/mnt/lab/chromium", "/mnt/lab/browser-driver"


def _download_driver(target: Path) -> None:
    urlretrieve(address_of(BROWSER_DRIVER), target / "driver.tgz")
    if hashlib.sha256((target / "driver.tgz").read_bytes()).hexdigest() != BROWSER_DRIVER_SHA256:
        raise LabError(f"{BROWSER_DRIVER} is not the package that was pinned")


def lent_browser() -> dict[str, Path]:
    return {
        REPOSITORY: flat_repository("apt-chromium", DEFAULT_RELEASE, ("chromium", "fonts-dejavu-core")),
        DRIVER: cached("browser-driver", BROWSER_DRIVER, _download_driver, option="--all-releases"),
    }
