"""Gives the broker a copy of its policy files. Its unit runs this as root, at each start and reload.

The broker's user cannot enter the policy folder, and systemd's credentials cannot be renewed.
"""

from __future__ import annotations

import json
import pwd
import shutil
import sys
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.broker import records
from hermes_stacks.host_agent.system import files


def settings_in(policy: Path) -> dict[str, Any]:
    found: dict[str, Any] = json.loads((policy / records.ROUTES).read_bytes())
    found["address"] = records.listening_address(pwd.getpwnam(found["account"]).pw_uid)
    found["budget"] = json.loads((policy / records.BUDGET).read_bytes())
    found["salt"] = json.loads((policy / records.SALT).read_bytes())[records.SALT]
    return found | {"keys": json.loads((policy / records.SECRETS).read_bytes())}


def main() -> None:
    policy, (action, group) = Path(sys.argv[0]).parent, sys.argv[1:]
    folder = Path(records.run_folder(str(policy)))
    copies: dict[str, str | bytes] = {records.SETTINGS: json.dumps(settings_in(policy))}
    if action == "start":
        folder.mkdir(exist_ok=True)
        shutil.chown(folder, group=group)
        folder.chmod(0o750)
        copies["agent.pyz"] = running_archive().read_bytes()
        copies[records.CERTIFICATE] = (policy / records.CERTIFICATE).read_bytes()
    files.write_together({folder / name: (content, 0o640) for name, content in copies.items()}, group)
