"""The hosts' root file system and their offline apt repository."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from tests.lab import packages
from tests.lab.cache import cached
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


def mmdebstrap(release: str, target: Path, variant: str, include: Iterable[str], *options: str) -> None:
    run(
        "mmdebstrap",
        "--mode=root",
        f"--variant={variant}",
        '--aptopt=Acquire::Retries "3"',
        *(f"--dpkgopt={option}" for option in FAST_DPKG),
        *(f"--include={package}" for package in include),
        *options,
        release,
        target,
    )


def base_image(release: str) -> Path:
    """A root file system with systemd, sshd and the user `admin`, and no identity yet."""
    script = FILES / "customize-image.sh"

    def build(target: Path) -> None:
        hook = f'--customize-hook=chroot "$1" sh < {shlex.quote(str(script))}'
        mmdebstrap(release, target, "apt", packages.INSTALLED, hook)

    recipe = (packages.INSTALLED, FAST_DPKG, script.read_text())
    return cached(f"base-{release}", recipe, build, option=f"--release {release}")


def download(release: str, wanted: Iterable[str], target: Path) -> None:
    """Fill `target` with the .deb files of `wanted` and all that they depend on."""
    # mmdebstrap installs nothing here: it only lends its apt configuration for the release.
    hook = (
        '--setup-hook=export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" && apt-get update --error-on=any'
        f" && apt-get install --yes --download-only {shlex.join(wanted)}"
        f' && mv "$1"/var/cache/apt/archives/*.deb {shlex.quote(str(target))}'
    )
    mmdebstrap(release, Path(os.devnull), "extract", (), "--skip=update", hook)


def repository(release: str) -> Path:
    """A flat apt repository of everything that a host may install."""
    # With the installed packages too, since a newer library can force an older base image to upgrade.
    wanted = packages.INSTALLED + packages.installable(release) + packages.VM

    def build(target: Path) -> None:
        download(release, wanted, target)
        index = run("apt-ftparchive", "--no-md5", "--no-sha1", "--no-sha512", "packages", ".", cwd=target)
        (target / "Packages").write_text(index)
        (target / "Release").write_text(run("apt-ftparchive", "release", ".", cwd=target))

    return cached(f"apt-{release}", wanted, build, option=f"--release {release}")


def prepared_image(release: str) -> Path:
    """The base image with every package installed and Hermes at HERMES_VENV, for tests that are not about
    installing."""
    base, debs, wheels = base_image(release), repository(release), wheelhouse(release)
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
                "PACKAGES": " ".join(packages.installable(release) + packages.VM),
                "HERMES": " ".join(packages.HERMES),
                "HERMES_VENV": packages.HERMES_VENV,
            },
        )

    recipe = (base.name, debs.name, wheels.name, script, packages.HERMES_VENV)
    return cached(f"prepared-{release}", recipe, build, option=f"--release {release}")
