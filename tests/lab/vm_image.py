"""The virtual machine's kernel and disk."""

import shutil
from pathlib import Path

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.debian import base_image, download, repository
from tests.lab.shell import FILES, run
from tests.lab.wheels import wheelhouse

RELEASE = "trixie"
# This kernel has NVMe and ext4 built in, so it boots without an initramfs.
KERNEL = "linux-image-cloud-amd64"
HERMES_VENV = "/mnt/lab/hermes"
DISK_SIZE = "16G"


def vm_image() -> Path:
    """A directory with `vmlinuz` and `disk.raw`. Emulation is slow, so everything is installed already."""
    base, debs, wheels = base_image(RELEASE), repository(RELEASE), wheelhouse(RELEASE)
    customize, init = FILES / "customize-vm.sh", FILES / "vm-init.sh"

    def build(target: Path) -> None:
        root = target / "root"
        for source, copy in ((base, root), (debs, root / "mnt/lab/apt"), (wheels, root / "mnt/lab/wheels")):
            run("cp", "--archive", "--no-target-directory", source, copy)
        _unpack_kernel(root, target)
        run("install", init, root / "usr/local/sbin/lab-init")
        run(
            *("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "chroot", root),
            *("sh", "-c", customize.read_text()),
            env={
                "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                "PACKAGES": " ".join(packages.installable(RELEASE) + packages.VM),
                "HERMES": " ".join(packages.HERMES),
                "HERMES_VENV": HERMES_VENV,
            },
        )
        run("mkfs.ext4", "-q", "-E", "assume_storage_prezeroed=1", "-d", root, target / "disk.raw", DISK_SIZE)
        shutil.rmtree(root)

    scripts = (customize.read_text(), init.read_text())
    recipe = (base.name, debs.name, wheels.name, KERNEL, HERMES_VENV, DISK_SIZE, packages.VM, scripts)
    return cached("vm", recipe, build, option="--vm")


def _unpack_kernel(root: Path, target: Path) -> None:
    # Unpacked and not installed, because its scripts would build an initramfs.
    scratch = target / "kernel"
    scratch.mkdir()
    download(RELEASE, [KERNEL], scratch)
    (package,) = scratch.glob("linux-image-[0-9]*.deb")
    run("dpkg-deb", "--extract", package, scratch)
    (kernel,) = scratch.glob("boot/vmlinuz-*")
    kernel.rename(target / "vmlinuz")
    run("cp", "--archive", scratch / "usr/lib/modules", root / "usr/lib")
    shutil.rmtree(scratch)
