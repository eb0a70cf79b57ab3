"""Prints the pins and hashes that this Python needs, for pip. Usage: requirements.py REQUIREMENT... < LOCK"""

import json
import platform
import sys


def target_here():
    """Another processor is offered the versions of x86-64, of which pip may find wheels for it too."""
    machine = platform.machine() if platform.machine() in ("aarch64", "arm64") else "x86_64"
    return f"{sys.platform}-{machine}-{sys.version_info[0]}.{sys.version_info[1]}"


def requirements(lock, wanted, target):
    """The lock lists what a requirement needs on all targets, and what else on each that has its wheels."""
    pins = set()
    for requirement in wanted:
        if target not in (needs := lock["needs"].get(requirement, {})):
            sys.exit(f"{requirement} has no locked wheels for {target}. Do without it, or use another host.")
        pins.update(needs["all"], needs[target])
    return [" --hash=sha256:".join([pin, *lock["sha256"][pin]]) for pin in sorted(pins)]


if __name__ == "__main__":
    print(*requirements(json.load(sys.stdin), sys.argv[1:], target_here()), sep="\n")
