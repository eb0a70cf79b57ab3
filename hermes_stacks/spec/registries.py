"""Where the public package registries are. The library for package URLs keeps most of their addresses."""

from functools import cache
from importlib import import_module
from typing import Literal
from urllib.parse import urlsplit

Registry = Literal["pypi", "npm", "apt"]
# A package from each of a registry's main hosts, and then its other hosts.
_REGISTRIES: dict[Registry, tuple[str, str]] = {
    "pypi": ("pkg:pypi/pip", "*.pythonhosted.org"),
    "npm": ("pkg:npm/npm@1", ""),
    "apt": (
        "pkg:deb/debian/apt@1?arch=all pkg:deb/ubuntu/apt@1?arch=all",
        "security.debian.org *.archive.ubuntu.com ports.ubuntu.com security.ubuntu.com",
    ),
}
REGISTRIES = tuple(_REGISTRIES)


def address_of(package: str) -> str:
    """Returns the address of a package's file or, where its package URL does not tell that, of its page."""
    purl2url = import_module("packageurl.contrib.purl2url")  # slow to load, and seldom needed

    return str(purl2url.get_download_url(package) or purl2url.get_repo_url(package))


@cache
def hosts_of(registry: Registry) -> list[str]:
    packages, others = _REGISTRIES[registry]
    return [urlsplit(address_of(package)).netloc for package in packages.split()] + others.split()
