"""The command line of ./scripts/lab."""

import argparse
import os
import sys
from contextlib import ExitStack

from tests.lab.build import prepare
from tests.lab.container import start_host
from tests.lab.releases import DEFAULT_RELEASE, RELEASES
from tests.lab.sandbox import sandbox_archive
from tests.lab.session import run_in_lab
from tests.lab.shell import CommandError, LabError
from tests.lab.vm import start_vm


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./scripts/lab",
        description="Start throwaway Debian hosts on a closed network, and run a command beside them.",
    )
    add = parser.add_argument
    add("--hosts", type=int, default=1, metavar="N", help="start lab1 to labN (default: 1; 0 is allowed)")
    add("--release", choices=RELEASES, default=DEFAULT_RELEASE, help="Debian 13, or a Debian stand-in")
    add("--bare", action="store_true", help="build neither the prepared image nor the sandbox image")
    add("--prepared", action="store_true", help="give these hosts every package and Hermes beforehand")
    add("--apptainer", action="store_true", help="build Apptainer, and give it to these hosts")
    add("--vm", action="store_true", help="build the QEMU image, and make these hosts virtual machines")
    add("--all-releases", action="store_true", help="build the stand-ins too, for hosts that tests start")
    add("command", nargs="*", metavar="-- COMMAND", help="what to run (default: a shell)")
    options = parser.parse_args()
    if options.hosts < 0:
        parser.error("--hosts cannot be negative")
    if options.vm and options.hosts and (options.apptainer or options.release != DEFAULT_RELEASE):
        parser.error("a virtual machine takes neither --apptainer nor --release")
    return options


def main() -> int:
    options = parse()
    # Never closed: these hosts end with the lab.
    hosts = ExitStack()

    def start_hosts() -> None:
        for _ in range(options.hosts):
            starting = (
                start_vm()
                if options.vm
                else start_host(options.release, prepared=options.prepared, apptainer=options.apptainer)
            )
            host = hosts.enter_context(starting)
            print(f"lab: `ssh {host.name}` reaches {host.address}", file=sys.stderr)
        if options.hosts and not options.bare:
            print(f"lab: a sandbox image is in {sandbox_archive()}", file=sys.stderr)

    try:
        if "HERMES_LAB" in os.environ:
            raise LabError("this is already a lab")
        releases = RELEASES if options.all_releases else [options.release]
        prepare(releases, apptainer=options.apptainer, vm=options.vm, bare=options.bare)
        return run_in_lab(start_hosts, options.command or [os.environ.get("SHELL", "/bin/sh")])
    except (LabError, CommandError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
