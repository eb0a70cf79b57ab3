"""The systems that a lab host can run. All are Debian: the stand-ins only have other systems' traits."""

from dataclasses import dataclass

from tests.lab.shell import LabError


@dataclass(frozen=True)
class Release:
    suite: str
    # Run as root after the first boot, so that a variation needs no image of its own.
    scripts: tuple[str, ...] = ()


DEFAULT_RELEASE = "trixie"
RELEASES = {
    DEFAULT_RELEASE: Release("trixie"),
    "like-ubuntu-24.04": Release("trixie", ("like-ubuntu.sh", "like-ubuntu-24.04.sh")),
    "like-ubuntu-26.04": Release("forky", ("like-ubuntu.sh", "like-ubuntu-26.04.sh")),
    "old": Release("bullseye"),
}


def release_named(name: str) -> Release:
    if name not in RELEASES:
        raise LabError(f"unknown release {name!r}: choose from {', '.join(RELEASES)}")
    return RELEASES[name]
