"""Finds an installed Hermes, its version and its Python, never running it as root for another account."""

from __future__ import annotations

import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from typing import Any

from .machine import Refused

_VERSION = "import importlib.metadata as m; print(m.version('hermes-agent'))"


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
                start_new_session=True, **options,
            ).stdout  # fmt: skip
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return answer


def locate(command: str, account: str | None) -> dict[str, str]:
    """Empty where there is none."""
    own_path = os.pathsep.join([os.path.expanduser("~/.local/bin"), os.environ["PATH"]])
    path = shutil.which(command, path="/usr/local/bin:/usr/bin" if account else own_path)
    if not path:
        return {}
    with open(path, "rb") as launcher:
        head = launcher.read(4096).decode(errors="replace")
    # pip names the interpreter in the first line, or in the second if its path is long or has spaces.
    if match := re.match(r"#!(\S*python[\d.]*)\s|#!/bin/sh\n'''exec' [\"']?(.*python[\d.]*)[\"']? ", head):
        python = match[1] or match[2]
        version = _ask([python, "-I", "-c", _VERSION], account)
    else:
        runtime = re.search(r"^\[.+\]$", _ask([path, "--print-runtime-command"], account), re.MULTILINE)
        python = json.loads(runtime[0])[0] if runtime else ""
        version = _ask([path, "--version"], account)
    if not python or not (number := re.search(r"\d+\.\d+\.\d+", version)):
        raise Refused(f"{path} does not answer as Hermes does. Repair it, or set `install`.")
    found = re.search(r"^Install directory: (.+)$", version, re.MULTILINE)
    return {"command": path, "python": python, "version": number[0], "source": found[1] if found else ""}
