"""Throwaway Debian hosts on a closed network. See docs/testing.md."""

from tests.lab.build import prepare
from tests.lab.container import start_host
from tests.lab.host import Host
from tests.lab.machine import unavailable
from tests.lab.network import CONTROLLER_ADDRESS
from tests.lab.packages import HERMES_VENV
from tests.lab.sandbox import SANDBOX_IMAGE, sandbox_archive
from tests.lab.shell import CommandError, LabError
from tests.lab.vm import start_vm

HERMES = f"{HERMES_VENV}/bin/hermes"  # on prepared hosts

__all__ = [
    "CONTROLLER_ADDRESS",
    "HERMES",
    "SANDBOX_IMAGE",
    "CommandError",
    "Host",
    "LabError",
    "prepare",
    "sandbox_archive",
    "start_host",
    "start_vm",
    "unavailable",
]
