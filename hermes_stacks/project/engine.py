"""Finds or fetches the Pulumi engine."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

from hermes_stacks.errors import StackError

_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
CONDA_VERSION = "3.125.0"  # `scripts/test` runs on it
INSTALLER_VERSION = "3.280.0"  # `scripts/test-engine` builds it, and runs on it
_one_stack_at_a_time = threading.Lock()


def _install_with_conda(client: str, prefix: Path) -> None:
    command = [client, "create", "-q", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    command += [f"{package}=={CONDA_VERSION}" for package in ("pulumi-core", "pulumi-sdk-python")]
    subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)


def _install_from_pulumi(prefix: Path) -> None:
    from pulumi.automation import PulumiCommand
    from semver import VersionInfo

    PulumiCommand.install(root=str(prefix), version=VersionInfo.parse(INSTALLER_VERSION))


def _install(prefix: Path) -> None:
    client = next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None)
    try:
        _install_with_conda(client, prefix) if client else _install_from_pulumi(prefix)
    except Exception as error:  # the SDK raises network, process and plain errors alike
        shutil.rmtree(prefix, ignore_errors=True)
        printed = error.output if isinstance(error, subprocess.CalledProcessError) else b""
        raise StackError(
            f"{client or 'The installer'} could not install Pulumi:\n"
            f"{printed.decode(errors='replace').strip() or error}\n"
            "Run this again, or install Pulumi yourself and put it on PATH."
        ) from None


def engine_path(root: Path) -> Path:
    return root / ".tools/pulumi/bin/pulumi"


def own_engine(root: Path) -> Path:
    """Returns the project's own Pulumi engine, and installs it if it is missing.

    It is for a machine with none on PATH.
    """
    engine = engine_path(root)
    prefix = engine.parents[1]
    with _one_stack_at_a_time:
        if not engine.exists():
            prefix.parent.mkdir(exist_ok=True)
            (prefix.parent / ".gitignore").write_text("*\n")
            print(f"Installing the Pulumi engine into {prefix}", file=sys.stderr)
            _install(prefix)
    return engine
