"""What the virtual machine has that a container host lacks."""

import pytest

from tests.lab import HERMES, start_vm
from tests.lab.shell import run

pytestmark = pytest.mark.vm

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def test_has_its_own_kernel_and_survives_a_reboot() -> None:
    with start_vm() as host:
        assert host.run("systemctl --failed --no-legend").stdout == ""
        assert [line.split()[0] for line in host.run("ip route").stdout.splitlines()] == ["10.77.0.0/16"]
        assert {"cpu", "memory", "pids"} <= set(
            host.run("cat /sys/fs/cgroup/cgroup.controllers").stdout.split()
        )
        assert "(enforce)" in host.run("cat /sys/kernel/security/apparmor/profiles").stdout
        assert host.run("systemctl is-enabled docker squid", check=False).stdout.split() == ["disabled"] * 2
        assert "v0.19.0" in host.run(f"{HERMES} --version", user="admin").stdout

        first_boot = host.run(f"{BOOT_ID} | tee first-boot", user="admin").stdout
        host.reboot()
        assert run("ssh", host.name, "cat first-boot") == first_boot
        assert host.run(BOOT_ID).stdout != first_boot
