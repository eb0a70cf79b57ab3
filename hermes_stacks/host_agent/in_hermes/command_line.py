"""Hermes's command line with our patches, under Hermes's own Python.

`enter` gives it the version, the checkout, and then the `hermes` command with its own arguments. A patched
Hermes gives it CHILD or SUCCESSOR, the folder of Hermes's code, and the arguments that were meant for Python.
"""

import gc
import os
import runpy
import sys
from pathlib import Path

from hermes_stacks.host_agent.in_hermes.adapters import Installed
from hermes_stacks.host_agent.in_hermes.patches.children import (
    CHILD,
    SUCCESSOR,
    run_as_python,
    starts_a_gateway,
)
from hermes_stacks.host_agent.in_hermes.startup import patch_hermes_or_exit


def _run(script: str, version_or_role: str, source: str, *arguments: str) -> None:
    gc.set_threshold(10_000)  # Hermes is large, and starts faster with fewer collections
    # Hermes gives some of its children an environment of their own.
    os.environ.setdefault("HERMES_STACKS_MENDS", str(Path(script).absolute().with_name("enter.json")))
    if version_or_role == CHILD:
        os.environ.pop("HERMES_STACKS_PROVEN", None)
    sys.argv = list(arguments)
    is_gateway, by_hermes = "HERMES_STACKS_PROVEN" in os.environ, version_or_role in (CHILD, SUCCESSOR)
    policy = patch_hermes_or_exit(source, is_gateway)
    if by_hermes and policy.get("has_unit") and not is_gateway and starts_a_gateway(sys.argv):
        sys.exit(
            "hermes-stacks: this gateway is a service. Use `hermes-stacks restart`, `pause` or `resume`."
        )
    if by_hermes:
        run_as_python(sys.argv)
    elif source:  # whose entry script is for a shell
        sys.exit(Installed(version_or_role, source)["command_line"]())
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


def main() -> None:
    _run(*sys.argv)
