"""Running programs so that a failure says what went wrong."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

FILES = Path(__file__).parent / "files"


class LabError(RuntimeError):
    """The lab itself could not do what was asked."""


class CommandError(subprocess.CalledProcessError):
    """A failed command, shown with the end of its output."""

    def __str__(self) -> str:
        return f"{super().__str__()}\nstdout:\n{self.stdout[-4000:]}\nstderr:\n{self.stderr[-4000:]}"


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run a program on this machine and return its output."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input="", capture_output=True, text=True, errors="replace", env=env, cwd=cwd, check=False
    )
    if done.returncode:
        raise CommandError(done.returncode, words, done.stdout, done.stderr)
    return done.stdout
