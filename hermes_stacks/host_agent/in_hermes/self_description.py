"""Describes the agent that a Hermes process would give a new conversation. A gateway does so when asked."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from hermes_stacks.host_agent.in_hermes.adapters import Installed

ASKED = 0
"""To ask a gateway, set its record's time of modification to this. The home then needs no other file."""
_INSTALLED = re.compile(r"/.*/(site|dist)-packages/[\w/.-]+\.(py|so)")


def offered_tools(hermes: Installed, config: dict[str, Any], platform: str) -> list[str]:
    definitions = hermes["tool_definitions"](
        enabled_toolsets=sorted(hermes["platform_toolsets"](config, platform)),
        disabled_toolsets=(config.get("agent") or {}).get("disabled_toolsets"),
        quiet_mode=True,
        skip_tool_search_assembly=True,
    )
    return [tool["function"]["name"] for tool in definitions]


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def describe_agent(hermes: Installed, platforms: list[str]) -> dict[str, str]:
    """Returns the `model`, the `tools` other than MCP's, and digests of its `endpoint` and settings.

    Each section of the settings has a digest of its own.
    """
    config = hermes["gateway_settings"]()
    try:
        found = hermes["model_endpoint"]()
        endpoint = _fingerprint([found.get(key) for key in ("provider", "base_url", "api_mode")])
    except Exception:  # `model.key` says why
        endpoint = ""
    tools = {tool for platform in platforms for tool in offered_tools(hermes, config, platform)}
    own = (tool for tool in tools if not (hermes["toolset_of"](tool) or "").startswith("mcp-"))
    return {
        **{f"settings.{section}": _fingerprint(value) for section, value in config.items()},
        "model": str(hermes["gateway_model"](config)),
        "endpoint": endpoint,
        "tools": " ".join(sorted(own)),
    }


def _lost_packages() -> list[str]:
    """Names the installed packages that this process has loaded, and whose files are no longer there."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    installed = {name: str(path) for name, path in files.items() if _INSTALLED.fullmatch(str(path))}
    return sorted({name.partition(".")[0] for name, path in installed.items() if not os.path.exists(path)})


def describe_when_asked(
    version: str, platforms: list[str], record_file: str, record: Callable[[dict[str, str]], None]
) -> None:
    def answer() -> dict[str, str]:
        began = {"at": str(time.time())}
        try:
            lost = {"lost": " ".join(_lost_packages())}
            return began | lost | describe_agent(Installed(version, ""), platforms)
        except Exception as error:  # whose text may have a key
            return began | {"error": type(error).__name__}

    def listen() -> None:
        while True:
            time.sleep(0.5)
            with contextlib.suppress(OSError):
                is_up = hasattr(sys.modules.get("gateway.run"), "start_gateway")
                if is_up and os.stat(record_file).st_mtime == ASKED:
                    record(answer())

    threading.Thread(target=listen, daemon=True).start()
