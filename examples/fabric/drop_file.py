"""Puts a file into a stack's workspace, and fetches a list of what is there.

Run it in your project's folder: python drop_file.py STACK FILE
"""

import shlex
import sys
from pathlib import Path

from hermes_stacks import connect

stack, file = sys.argv[1], Path(sys.argv[2])
account, workspace = f"hermes-{stack}", f"/var/lib/hermes-stacks/{stack}/workspace"

with connect(stack) as host:
    folder = host.run("mktemp -d", hide=True).stdout.strip()
    host.put(file, f"{folder}/upload")
    # The agent can plant links in its workspace, so its own account writes there, and never root.
    host.sudo(f"tee {shlex.quote(f'{workspace}/{file.name}')} < {folder}/upload", user=account, hide=True)
    host.sudo(f"ls -l {workspace} > {folder}/listing", user=account)
    host.get(f"{folder}/listing", f"{stack}-workspace.txt")
    host.run(f"rm -r {folder}")
