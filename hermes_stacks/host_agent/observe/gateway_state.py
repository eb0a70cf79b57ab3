"""Reads what a gateway says of itself, from a file that the account can fill with anything."""

from __future__ import annotations

import contextlib
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.system import files, processes
from hermes_stacks.host_agent.system.env_file import parse_env
from hermes_stacks.host_agent.system.masking import Mask

_REFUSAL = re.compile(r"\b401\b|unauthori[sz]ed|invalid.{0,8}(token|auth)|token.*rejected", re.IGNORECASE)


class GatewayState:
    def __init__(self, home: str, pid: str) -> None:
        """Reads the state file. All is empty unless the Hermes of the main process `pid` wrote it."""
        self._home = home
        self._said: dict[str, Any] = {}
        self._platforms: dict[str, dict[str, Any]] = {}
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            said = json.loads(files.read_text(Path(home, "gateway_state.json")) or "{}")
            if str(said.get("pid")) == processes.hermes_process(pid)[1]:
                self._platforms = {name: dict(each) for name, each in said.get("platforms", {}).items()}
                self._said = said

    @cached_property
    def _mask(self) -> Mask:
        """A mask for the values in .env. A platform's library may quote the token that was refused."""
        values = parse_env(files.read_text(Path(self._home, ".env")) or "").values()
        return Mask(value for value in values if not value.startswith("127."))

    @property
    def phase(self) -> str:
        return self._mask.briefly(self._said.get("gateway_state") or "")

    @property
    def is_busy(self) -> bool:
        return bool(self._said.get("active_agents"))

    @property
    def exit_reason(self) -> str:
        return self._mask.briefly(self._said.get("exit_reason") or "")

    @property
    def serves_other_profiles(self) -> bool:
        return self._said.get("served_profiles") not in (None, [], ["default"])

    def _platform(self, said: dict[str, Any]) -> dict[str, str]:
        state, message = said.get("state"), said.get("error_message")
        if state != "connected":  # Hermes goes on trying a token that was refused, as it does in an outage
            state = "refused" if state == "fatal" or _REFUSAL.search(str(message)) else "away"
        return {"state": state, "reason": self._mask.briefly(message or said.get("state"))}

    @property
    def platforms(self) -> dict[str, dict[str, str]]:
        """The `state` of each platform, which is `connected`, `refused` or `away`, and its `reason`."""
        return {self._mask.briefly(name): self._platform(said) for name, said in self._platforms.items()}


def unconnected(wanted: list[str], platforms: dict[str, dict[str, str]]) -> dict[str, str]:
    """Returns the reason for each of the wanted platforms that is not connected."""
    found = {
        name: platforms.get(name, {"state": "away", "reason": "Hermes did not start it"}) for name in wanted
    }
    return {name: each["reason"] for name, each in found.items() if each["state"] != "connected"}
