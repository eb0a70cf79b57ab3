"""Keeps a gateway trying the MCP servers that it lacks. Hermes tries one only as it starts."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable

from hermes_stacks.host_agent.in_hermes.adapters import Installed

CONNECTING = ("configured", "connecting")
_LOOKS_APART, _WHILE_ALL_IS_WELL, _LONGEST_PAUSE = 2, 15, 60


def watch_mcp_servers(version: str, record: Callable[[dict[str, str]], None]) -> None:
    """Calls `record` with each server that gives the model no tool, and why, whenever that changes."""

    def watch() -> None:
        while not hasattr(sys.modules.get("gateway.run"), "start_gateway"):
            time.sleep(_LOOKS_APART)
        hermes = Installed(version, "")
        status, connect = hermes["mcp_status"], hermes["start_mcp"]
        recorded, pause, due = None, 5, time.monotonic() + 10
        while True:
            with contextlib.suppress(Exception):
                servers = (each for each in status() if each["status"] != "disabled" and not each["tools"])
                lacking = {each["name"]: each.get("error") or each["status"] for each in servers}
                if lacking != recorded:
                    record(recorded := lacking)
                if set(lacking.values()) - {"connecting"} and time.monotonic() > due:
                    connect()
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    due = time.monotonic() + pause
            # Each look makes Hermes copy all of its settings.
            time.sleep(_WHILE_ALL_IS_WELL if recorded == {} else _LOOKS_APART)

    threading.Thread(target=watch, daemon=True).start()
