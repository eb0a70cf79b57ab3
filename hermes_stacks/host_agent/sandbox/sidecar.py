"""Runs an MCP server, a job's script or a hook in a sandbox of its own: `sidecar NAME PROGRAM ARGUMENT...`.

NAME is `mcp-SERVER`, `job` or `hook`. The program gets the workspace, and no Hermes home. Of the caller's
environment it gets only the JSON object in HERMES_STACKS_VARIABLES.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from pathlib import Path

from hermes_stacks.host_agent.launcher.hermes_code import HermesCode
from hermes_stacks.host_agent.sandbox.bwrap import SYSTEM_PATH, start
from hermes_stacks.host_agent.sandbox.file_view import program_folders, system_view
from hermes_stacks.host_agent.sandbox.hermes_mounts import FOR_SIDECARS, real_folders
from hermes_stacks.host_agent.system.env_file import stack_variables

_HOME = "/home/sidecar"


def _own_files(words: list[str]) -> list[str]:
    """Lists the files among the words of a command line, and what one in a `bin` needs of its prefix."""
    files = [os.path.abspath(path) for path in words if path.startswith("/") and os.path.isfile(path)]
    places = [Path(place).parent for path in files for place in (path, os.path.realpath(path))]
    return [*program_folders([str(place.parent) for place in places if place.name == "bin"]), *files]


def _run(script: Path, name: str, command: list[str]) -> None:
    policy = json.loads(script.with_suffix(".json").read_text("utf-8"))
    if not re.fullmatch(r"job|hook|mcp-[^/]+", name):
        raise ValueError(f"{name} cannot name one")
    view, home = system_view(), Path(policy["home"])
    # The stack's own command lines decide what is shown, and never the caller's.
    lines = [[shutil.which(first) or first, *rest] for first, *rest in policy["commands"].get(name, ())]
    view.show(*HermesCode.find(policy["hermes"]).folders, *_own_files([w for line in lines for w in line]))
    view.hide(*policy["hidden"])
    view.hide_sockets()
    if not name.startswith("mcp-"):
        view.show(*real_folders(home, (*FOR_SIDECARS, "skills")))
    for bind in (*policy["binds"], *policy["own_binds"].get(name, ())):
        view.bind(*bind)
    own = home / "sandboxes" / "sidecars" / name
    own.mkdir(0o700, parents=True, exist_ok=True)
    view.bind(own, _HOME, writable=True)

    variables = {
        "HOME": _HOME,
        "PATH": ":".join(
            [*(os.path.dirname(line[0]) for line in lines if line[0].startswith("/")), SYSTEM_PATH]
        ),
    }
    variables |= stack_variables(policy) if name == "job" else policy["proxy_variables"]
    given = json.loads(os.environ.get("HERMES_STACKS_VARIABLES") or "{}")
    variables |= {str(key): str(value) for key, value in dict(given).items()}
    # In the workspace, npx and uvx would obey settings that the agent wrote, and so give it a server's keys.
    workdir = policy["workspace"] if name == "job" and policy["workspace"] else _HOME
    start(script, policy | {"workdir": workdir}, view, variables, command)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        _run(Path(sys.argv[0]), sys.argv[1], sys.argv[2:])
    except (OSError, KeyError, ValueError, TypeError) as error:
        sys.exit(f"hermes-stacks: the sidecar's sandbox did not start: {error}")
