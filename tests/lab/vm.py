"""Slow hosts: QEMU machines with a kernel of their own, AppArmor and cgroup v2."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.lab import network, state
from tests.lab.host import Host
from tests.lab.identity import Identity, new_identity
from tests.lab.shell import run
from tests.lab.vm_image import vm_image

KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rw rootwait devtmpfs.mount=1 init=/usr/local/sbin/lab-init net.ifnames=0 "
    "console=ttyS0 quiet panic=-1 systemd.getty_auto=no "
    # For an emulated processor on a busy machine.
    "mitigations=off no_timer_check cryptomgr.notests systemd.default_timeout_start_sec=600"
)


@contextmanager
def start_vm() -> Iterator[Host]:
    """Boot a new Debian 13 guest, with all that a prepared host has, and delete it afterwards."""
    with new_identity() as identity, network.tap(identity.name):
        image = vm_image()
        disk = identity.directory / "disk"
        disk.mkdir()
        try:
            run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image / "disk.raw", disk / "root")
            _pack(identity, disk / "identity.tar")
            with Host(identity, _qemu(identity, image, disk), boot_seconds=600).running() as host:
                yield host
        finally:
            state.remove_files(disk)


def _pack(identity: Identity, archive: Path) -> None:
    root = archive.with_suffix("")
    identity.write_to(root)
    # Only files, so that directories in the image keep their owners and modes.
    files = [path.relative_to(root) for path in root.rglob("*") if path.is_file() or path.name == ".ssh"]
    run("tar", "--create", "--numeric-owner", "--no-recursion", "--file", archive, *files, cwd=root)


def _qemu(identity: Identity, image: Path, disk: Path) -> list[str]:
    mac = "02:00:00:01:" + identity.number.to_bytes(2).hex(":")
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *(("-accel", "kvm", "-cpu", "host") if _has_kvm() else ("-accel", "tcg", "-cpu", "Nehalem")),
        *("-machine", "q35", "-smp", "2", "-m", "4G"),
        *("-kernel", str(image / "vmlinuz"), "-append", KERNEL_ARGUMENTS),
        *("-drive", f"id=root,if=none,format=qcow2,cache=unsafe,file={disk}/root"),
        *("-device", "nvme,drive=root,serial=root"),
        *("-drive", f"if=virtio,format=raw,readonly=on,file={disk}/identity.tar"),
        *("-netdev", f"tap,id=lab,ifname={identity.name},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,romfile=,mac={mac}"),
        *("-device", "virtio-rng-pci"),
    ]


def _has_kvm() -> bool:
    # /dev/kvm alone is not enough: without the processor's support it may be PVM, which needs its own guests.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return os.access("/dev/kvm", os.W_OK) and bool(flags & {"vmx", "svm"})
