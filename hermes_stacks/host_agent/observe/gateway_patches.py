"""Reads from the running gateway's own record which patches, tools and model it has."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path

from hermes_stacks.host_agent.in_hermes.mcp_watch import CONNECTING
from hermes_stacks.host_agent.in_hermes.patch_record import PATCH_RECORD, process_identity
from hermes_stacks.host_agent.in_hermes.self_description import ASKED
from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask

_CONNECT_SECONDS = 60


def recorded(home: str, main_pid: str, topic: str) -> dict[str, str] | None:
    """Returns what the Hermes under that main process has recorded on the topic, or None."""
    pid, _ = processes.hermes_process(main_pid)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(files.read_text(Path(home, PATCH_RECORD)) or "")
        if record["process"] == process_identity(pid):
            return {str(name): str(said) for name, said in record[topic].items()}
    return None


def patches_of_gateway(home: str, unit: str) -> dict[str, str]:
    return recorded(home, processes.unit_property(unit, "MainPID"), "patches") or {}


def description(policy: str, home: str, unit: str) -> dict[str, str] | None:
    """Asks the gateway which agent a new conversation would get. Returns None if it does not answer."""
    pid, asked = processes.unit_property(unit, "MainPID"), time.time()
    while recorded(home, pid, "patches") and time.time() < asked + _CONNECT_SECONDS:
        found = recorded(home, pid, "agent") or {}
        if float(found.pop("at", 0)) >= asked:
            return found | {"model": Mask(known_secrets(policy, home))(found.get("model", ""))}
        os.utime(Path(home, PATCH_RECORD), (ASKED, ASKED), follow_symlinks=False)
        time.sleep(0.3)
    return None


def lacking_servers(policy: str, home: str, unit: str) -> dict[str, str] | None:
    """Returns the reason for each MCP server that the gateway lacks, once it has had time to connect."""
    pid, deadline = processes.unit_property(unit, "MainPID"), time.monotonic() + _CONNECT_SECONDS
    while True:
        found = recorded(home, pid, "lacking_servers")
        is_settled = found is not None and set(found.values()).isdisjoint(CONNECTING)
        if is_settled or pid == "0" or time.monotonic() > deadline:
            mask = Mask(known_secrets(policy, home))
            return found and {name: mask.briefly(reason) for name, reason in found.items()}
        time.sleep(0.5)
