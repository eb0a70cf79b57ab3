"""Finds what Hermes would load or obey on this host that the stack did not put there."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path

from hermes_stacks.host_agent.observe import live
from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.update import agent_files, seals

_CODE = {"plugins": "plugins", "hooks": "hooks", "profiles": "profiles", "scripts": "scripts for jobs"}
_MANAGED = ("/etc/hermes/config.yaml", "/etc/hermes/.env")


def _listed(names: list[str]) -> str:
    """Joins up to ten names, made safe to print. The account chose them, and they go to a terminal."""
    shown = ", ".join(re.sub(r"[^\w.@+-]", "?", name, flags=re.ASCII)[:64] for name in names[:10])
    return shown + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith((".", "__")))
    except OSError:
        return []


def _paired(home: str) -> Iterator[str]:
    for folder in (Path(home, "pairing"), Path(home, "platforms/pairing")):
        for name in _entries(folder):
            with contextlib.suppress(ValueError, TypeError, OSError):
                if name.endswith("-approved.json") and len(json.loads(files.read_text(folder / name) or "")):
                    yield name.removesuffix("-approved.json")


def workspace_warnings(workspace: str) -> list[str]:
    """Warns of root's files in the workspace's top folder, where an administrator drops things."""
    roots = []
    for path in itertools.islice(Path(workspace).glob("*"), 1000):
        with contextlib.suppress(OSError):
            roots += [path.name] if path.lstat().st_uid == 0 else []
    if not roots:
        return []
    return [f"{workspace} has root's files, which commands cannot change: {_listed(sorted(roots))}."]


def warnings(
    policy: str, home: str, account: str | None, own_plugin: str | None, closed: list[int]
) -> list[str]:
    """Warns of the code, users, settings, ports and units that the stack did not put there.

    `closed` has the ports that the firewall keeps on loopback.
    """
    found = []
    for folder, what in _CODE.items():
        ours = own_plugin if folder == "plugins" else None
        names = [name for name in _entries(Path(home, folder)) if name != ours]
        if names := [name for name in names if not f"{folder}/{name}".startswith(agent_files.SCRIPTS)]:
            found.append(
                f"{home}/{folder} has {what} that are not the stack's, and not proven: {_listed(names)}."
            )
    if platforms := sorted(set(_paired(home))):
        found.append(f"Hermes's pairing admits users beyond the stack's allowlists, on {_listed(platforms)}.")
    found += [f"The settings in {path} override the stack's." for path in _MANAGED if os.path.exists(path)]
    if os.path.lexists(f"{home}/ESTOP"):
        ending = f"hermes-stacks hermes {Path(policy).name} -- resume"
        found.append(f"Hermes is paused, and starts no jobs or turns. To end that, run: {ending}")
    if account:
        if processes.run(["getent", "shadow", account]).stdout.split(":")[7:8] not in ([], [""]):
            found.append(
                f"{account} has an expiry date. From that date on, the agent does not start after a reboot."
            )
        if ports := [each for each in live.open_ports(account) if int(each.rpartition(":")[2]) not in closed]:
            found.append(f"The account listens on {', '.join(ports)}, which other machines may reach.")
        if not seals.is_supported(policy):
            found.append(
                f"Files in {home} cannot be made immutable on this host. Outside the gateway's unit, the "
                "account can therefore replace config.yaml and .env; `drift` and `verify` would notice."
            )
        units = Path(pwd.getpwnam(account).pw_dir, ".config/systemd/user")
        if names := [name for name in _entries(units) if name.endswith((".service", ".timer"))]:
            found.append(f"The account has units of its own in {units}: {_listed(names)}.")
        tables = (f"/var/spool/cron/crontabs/{account}", f"/var/spool/cron/{account}")
        found += [f"The account has a crontab, {path}." for path in tables if os.path.exists(path)]
    return found
