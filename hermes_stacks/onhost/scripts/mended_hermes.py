"""Hermes's command line with our patches. `enter` runs it under Hermes's own Python.

Its arguments are the version, the checkout, and then the `hermes` command with its own.
"""

import runpy
import sys

from .adapters import Installed
from .mends import patch_hermes

if __name__ == "__main__":
    _, version, source, *sys.argv = sys.argv
    patch_hermes()
    if source:  # whose entry script is for a shell
        sys.exit(Installed(version, source)["command_line"]())
    runpy.run_path(sys.argv[0], run_name="__main__")
