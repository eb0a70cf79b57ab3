"""Finds an installed Hermes, its version and its Python, never running it as root for another account."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from typing import Any

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system.runtime import named_in_answer, named_in_entry_script

# Prints what an installation records of its version. In a git checkout the stamp may be out of date.
_RECORDS = """
import contextlib, importlib.metadata, importlib.util, json, pathlib
with contextlib.suppress(Exception):
    root = pathlib.Path(importlib.util.find_spec("hermes_cli").origin).parents[1]
    if not (root / ".git").exists():
        print(json.loads((root / "install-stamp.json").read_bytes())["baseVersion"])
for package in importlib.metadata.distributions():
    if "hermes_cli." in (package.read_text("entry_points.txt") or ""):
        print(package.version)
"""
# Not 0.0.0, which stands in the package from 0.22, and not a date such as 2026.9.24.
_RELEASE = r"(?!0\.0\.0)(\d{1,3}\.\d+\.\d+)"


def _ask(command: list[str], account: str | None) -> str:
    with tempfile.TemporaryDirectory() as scratch:  # Hermes fills whatever home it is started with
        options: dict[str, Any] = {"env": {**os.environ, "HERMES_HOME": scratch}}
        if account:
            known = account in (entry.pw_name for entry in pwd.getpwall())
            user = pwd.getpwnam(account if known else "nobody")
            os.chown(scratch, user.pw_uid, user.pw_gid)
            environment = {
                "HERMES_HOME": scratch,
                "HOME": user.pw_dir,
                "PATH": "/usr/local/bin:/usr/bin:/bin",
            }
            options = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "env": environment}
        try:
            answer: str = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120,
                start_new_session=True, cwd="/", **options,
            ).stdout  # fmt: skip
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return answer


def locate(command: str, account: str | None) -> dict[str, str]:
    """Returns the `command`, `python`, `version` and `source` of Hermes, or {} if it is not installed."""
    own_path = os.pathsep.join([os.path.expanduser("~/.local/bin"), os.environ["PATH"]])
    path = shutil.which(command, path="/usr/local/bin:/usr/bin" if account else own_path)
    if not path:
        return {}
    python, source = named_in_entry_script(path)
    number, said = None, ""
    if python:
        number = re.search(f"^{_RELEASE}", _ask([python, "-IB", "-c", _RECORDS], account), re.MULTILINE)
    else:
        python, source = named_in_answer(_ask([path, "--print-runtime-command"], account))
    if python and not number:
        said = _ask([path, "--version"], account)
        number = re.search(f"Hermes Agent v{_RELEASE}", said)
    if number:
        return {"command": path, "python": python, "version": number[1], "source": source}
    if "Hermes Agent v" in said:
        raise Refused(
            f"{path} does not know which release it is. Hermes takes that from git's tags, "
            "so install it from a clone that has them, or set `install`."
        )
    raise Refused(f"{path} does not answer as Hermes does. Repair it, or set `install`.")


def answer_to(program: str, command: str, account: str | None) -> dict[str, str]:
    """Returns what `locate` does, plus the `answer` that the program prints under Hermes's Python.

    The program's arguments are the version and the source.
    """
    found = locate(command, account)
    if found:
        found["answer"] = _ask(
            [found["python"], "-IB", "-c", program, found["version"], found["source"]], account
        )
    return found
