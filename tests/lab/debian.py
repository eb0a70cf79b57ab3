"""The hosts' root file system and their offline apt repository."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.shell import FILES, run
from tests.lab.wheels import wheelhouse

# These stay in the image, so that installing on a host is quick too.
FAST_DPKG = (
    "force-unsafe-io",
    "path-exclude=/usr/share/doc/*",
    "path-exclude=/usr/share/info/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/*",
    "path-include=/usr/share/man/man[0-9]",
)

# Debian has ended bullseye's security updates, and their index lists files that are gone.
SOURCES = {"bullseye": ('--setup-hook=sed -i /security/d "$1"/etc/apt/sources.list',)}


def _date_checks() -> list[str]:
    """This machine's own settings, which suit its mirror, and which mmdebstrap would not read."""
    return run("apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date").splitlines()


def mmdebstrap(suite: str, target: Path, variant: str, include: Iterable[str], *options: str) -> None:
    run(
        "mmdebstrap",
        "--mode=root",
        f"--variant={variant}",
        '--aptopt=Acquire::Retries "3"',
        *(f"--aptopt={option}" for option in _date_checks()),
        *(f"--dpkgopt={option}" for option in FAST_DPKG),
        *(f"--include={package}" for package in include),
        *SOURCES.get(suite, ()),
        *options,
        suite,
        target,
    )


def base_image(suite: str) -> Path:
    """A root file system with systemd, sshd and the user `admin`, and no identity yet."""
    script = FILES / "customize-image.sh"

    def build(target: Path) -> None:
        hook = f'--customize-hook=chroot "$1" sh < {shlex.quote(str(script))}'
        mmdebstrap(suite, target, "apt", packages.installed(suite), hook)

    recipe = (packages.installed(suite), FAST_DPKG, script.read_text())
    return cached(f"base-{suite}", recipe, build, option="--all-releases")


def download(suite: str, wanted: Iterable[str], target: Path) -> None:
    """Fill `target` with the .deb files of `wanted` and all that they depend on."""
    # mmdebstrap installs nothing here: it only lends its apt configuration for the suite.
    hook = (
        '--setup-hook=export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" && apt-get update --error-on=any'
        f" && apt-get install --yes --download-only {shlex.join(wanted)}"
        f' && mv "$1"/var/cache/apt/archives/*.deb {shlex.quote(str(target))}'
    )
    mmdebstrap(suite, Path(os.devnull), "extract", (), "--skip=update", hook)


def repository(suite: str) -> Path:
    """A flat apt repository of everything that a host may install."""
    # With the installed packages too, since a newer library can force an older base image to upgrade.
    wanted = (
        packages.installed(suite) + packages.installable(suite) + packages.ON_REQUEST[suite] + packages.VM
    )
    return flat_repository(f"apt-{suite}", suite, wanted)


def npm_repository() -> Path:
    """Its hundreds of packages are lent only to the host that needs them."""
    return flat_repository("apt-npm", DEFAULT_RELEASE, ("npm",))


def flat_repository(name: str, suite: str, wanted: tuple[str, ...]) -> Path:
    def build(target: Path) -> None:
        download(suite, wanted, target)
        index = run("apt-ftparchive", "--no-md5", "--no-sha1", "--no-sha512", "packages", ".", cwd=target)
        (target / "Packages").write_text(index)
        (target / "Release").write_text(run("apt-ftparchive", "release", ".", cwd=target))

    return cached(name, wanted, build, option="--all-releases")


def prepared_image() -> Path:
    """The base image with every package installed and Hermes at HERMES_VENV, for tests that are not about
    installing."""
    suite = DEFAULT_RELEASE
    base, debs, wheels = base_image(suite), repository(suite), wheelhouse()
    script = (FILES / "prepare-image.sh").read_text()
    mounted = 'mount --bind "$1" "$0/mnt/lab/apt" && mount --bind "$2" "$0/mnt/lab/wheels"'
    mounted += ' && exec chroot "$0" sh -c "$3"'

    def build(target: Path) -> None:
        run("cp", "--archive", "--no-target-directory", base, target)
        run(
            *("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"),
            *("sh", "-c", mounted, target, debs, wheels, script),
            env={
                "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                "PACKAGES": " ".join(packages.installable(suite) + packages.VM),
                "HERMES": " ".join(packages.HERMES),
                "HERMES_VENV": packages.HERMES_VENV,
            },
        )

    recipe = (base.name, debs.name, wheels.name, script, packages.HERMES_VENV)
    return cached(f"prepared-{suite}", recipe, build)
