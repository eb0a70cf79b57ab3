"""Runs shell commands from a Python that is already in the right place, such as behind Hermes's wall."""

from __future__ import annotations

import subprocess


def run(script: str) -> tuple[int, str, str]:
    """Runs a script with sh. Returns its exit status, as a shell reports it, its output and its errors."""
    done = subprocess.run(["sh", "-c", script], capture_output=True)
    status = 128 - done.returncode if done.returncode < 0 else done.returncode
    return status, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
