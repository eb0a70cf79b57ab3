"""The virtual machine's kernel and disk."""

import shutil
from pathlib import Path

from tests.lab import broker
from tests.lab.cache import cached
from tests.lab.debian import download, prepared_image, repository
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.shell import FILES, run
from tests.lab.wheels import wheelhouse

# This kernel has NVMe and ext4 built in, so it boots without an initramfs.
KERNEL = "linux-image-cloud-amd64"
DISK_SIZE = "16G"


def vm_image() -> Path:
    """A directory with `vmlinuz` and `disk.raw`. Emulation is slow, so everything is installed already."""
    base, debs, wheels = prepared_image(), repository(DEFAULT_RELEASE), wheelhouse()
    init, mitmproxy = FILES / "vm-init.sh", broker.installed_broker()

    def build(target: Path) -> None:
        root = target / "root"
        for source, copy in ((base, root), (debs, root / "mnt/lab/apt"), (wheels, root / "mnt/lab/wheels")):
            run("cp", "--archive", "--no-target-directory", source, copy)
        (prefix := root / broker.PREFIX[1:]).parent.mkdir(parents=True, exist_ok=True)
        run("cp", "--archive", "--no-target-directory", mitmproxy, prefix)
        _unpack_kernel(root, target)
        run("install", init, root / "usr/local/sbin/lab-init")
        (kernel,) = (root / "usr/lib/modules").iterdir()
        run("chroot", root, "/usr/sbin/depmod", kernel.name)
        # Or the first boot would redo, slowly, what the packages have done.
        run("chroot", root, "/usr/lib/systemd/systemd-update-done")
        run("mkfs.ext4", "-q", "-E", "assume_storage_prezeroed=1", "-d", root, target / "disk.raw", DISK_SIZE)
        shutil.rmtree(root)

    recipe = (base.name, mitmproxy.name, KERNEL, DISK_SIZE, init.read_text())
    return cached("vm", recipe, build, option="--vm")


def _unpack_kernel(root: Path, target: Path) -> None:
    # Unpacked and not installed, because its scripts would build an initramfs.
    scratch = target / "kernel"
    scratch.mkdir()
    download(DEFAULT_RELEASE, [KERNEL], scratch)
    (package,) = scratch.glob("linux-image-[0-9]*.deb")
    run("dpkg-deb", "--extract", package, scratch)
    (kernel,) = scratch.glob("boot/vmlinuz-*")
    kernel.rename(target / "vmlinuz")
    run("cp", "--archive", scratch / "usr/lib/modules", root / "usr/lib")
    shutil.rmtree(scratch)
