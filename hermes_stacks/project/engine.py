"""Finds or fetches the Pulumi engine."""

import shutil
import subprocess
import sys
from pathlib import Path

from hermes_stacks.errors import StackError

_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
_CONDA_PACKAGES = ("pulumi-core", "pulumi-sdk-python")


def _install_with_conda(client: str, prefix: Path) -> None:
    command = [client, "create", "-q", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    result = subprocess.run([*command, *_CONDA_PACKAGES], capture_output=True, text=True)
    if result.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        raise StackError(f"{client} could not install Pulumi:\n{result.stderr.strip()}")


def _install_from_pulumi(prefix: Path) -> None:
    from pulumi.automation import PulumiCommand

    try:
        PulumiCommand.install(root=str(prefix))
    except Exception as error:  # the SDK raises network, process and plain errors alike
        raise StackError(f"Pulumi's installer failed: {error}\nInstall Pulumi and put it on PATH.") from None


def own_engine(root: Path) -> Path:
    """For a machine with none on PATH."""
    prefix = root / ".tools" / "pulumi"
    engine = prefix / "bin" / "pulumi"
    if not engine.exists():
        prefix.parent.mkdir(exist_ok=True)
        (prefix.parent / ".gitignore").write_text("*\n")
        print(f"Installing the Pulumi engine into {prefix}", file=sys.stderr)
        if client := next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None):
            _install_with_conda(client, prefix)
        else:
            _install_from_pulumi(prefix)
    return engine
