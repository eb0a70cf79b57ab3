"""Finds the Python and the files that a `hermes` command runs on, without giving it a real home."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from hermes_stacks.host_agent.sandbox.file_view import program_folders
from hermes_stacks.host_agent.system.runtime import named_in_answer, named_in_entry_script

_WHERE = """
import importlib.util, json, os, sys
sys.path[:1] = []
spec = importlib.util.find_spec("hermes_cli")
places = [spec.origin, os.path.realpath(spec.origin)] if spec and spec.origin else []
tree = [os.path.dirname(os.path.dirname(place)) for place in places]
print(json.dumps([[sys.prefix, sys.base_prefix], sys.path + tree]))
"""
# Where upstream's installer keeps the packages and the Python of a checkout.
_BESIDE_A_CHECKOUT = ("installs", "tools", "manifest.json")


def _printed(command: list[str], **variables: str) -> str:
    environment = {"PATH": os.defpath, "HOME": os.path.expanduser("~"), **variables}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", env=environment)
    return os.fsdecode(done.stdout)


class HermesCode(NamedTuple):
    """The command, Python and checkout of an installed Hermes. All are empty if there is no Hermes."""

    command: str = ""
    python: str = ""
    source: str = ""
    """Its checkout, if it is not among the packages."""

    @classmethod
    def find(cls, name: str) -> HermesCode:
        if not (command := shutil.which(name)):
            return cls()
        python, source = named_in_entry_script(command)
        if not python:
            import tempfile  # slow to load, and seldom needed

            with tempfile.TemporaryDirectory() as home:
                python, source = named_in_answer(
                    _printed([command, "--print-runtime-command"], HERMES_HOME=home)
                )
        return cls(command, python, source)

    @property
    def folders(self) -> list[str]:
        if not self.python:
            return []
        answer = _printed([self.python, "-EBc", _WHERE]).strip().rpartition("\n")[2]
        prefixes, libraries = json.loads(answer or "[[], []]")
        beside = (
            [str(Path(self.source).with_name(name)) for name in _BESIDE_A_CHECKOUT] if self.source else []
        )
        found = [*program_folders(prefixes), self.source, *beside, *libraries, self.python, self.command]
        return [path for path in found if path.startswith("/")]
