"""The patch that tells the model which hosts the egress proxy refused. Most programs only print a 403."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.patches.tools import with_note
from hermes_stacks.host_agent.in_hermes.patching import Policy, patch
from hermes_stacks.host_agent.in_hermes.sandbox_files import run_in_sandbox
from hermes_stacks.host_agent.protocol import PROXY_NAME

_OF_COMMANDS = ("terminal", "execute_code", "process", "process_manage")
_MAY_BE_REFUSED = re.compile(r'(?i)\b403\b|proxy|tunnel|could not be retrieved|"exit_code": [^0n]')
_DENIAL = re.compile(r"^([\d.]+) (name|address) ([\w.:\[\]-]{1,253}) (\d+)$", re.MULTILINE)
_REASONS = {"name": "is not on the allowlist", "address": "has a private or local address"}
_MOST_NAMED = 8


def _refused(policy: Policy, tool: str, seconds: float) -> list[str]:
    """Lists what the proxy that serves this tool has refused in the last seconds."""
    if "target" in policy["denials"] and tool in _OF_COMMANDS:
        listing = run_in_sandbox(policy, f"date +%s.%N; cat {policy['denials']['target']}/recent")
        since = float(listing.split()[0]) - seconds - 1
    else:
        since = time.time() - seconds
        time.sleep(0.05)  # Squid logs after it has answered
        listing = Path(policy["denials"]["here"], "recent").read_text(errors="replace")
    rows = (row for row in _DENIAL.findall(listing) if float(row[0]) >= since and row[2] != PROXY_NAME)
    return list(dict.fromkeys(f"{host} (port {port}) {_REASONS[why]}" for _, why, host, port in rows))


@patch("denials", "tools.registry:ToolRegistry.dispatch")
def _refused_hosts(policy: Policy, original: Any, registry: Any, name: str, *more: Any, **named: Any) -> Any:
    began = time.monotonic()
    result = original(registry, name, *more, **named)
    uses_network = name in _OF_COMMANDS or name.startswith(("browser_", "web_"))
    if uses_network and isinstance(result, str) and _MAY_BE_REFUSED.search(result):
        with suppress(Exception):  # the result stands without the note
            if refused := _refused(policy, name, time.monotonic() - began):
                advice = "Only your owner can change that, with `account.egress` in the stack file."
                note = f"The proxy refused meanwhile: {'; '.join(refused[-_MOST_NAMED:])}. {advice}"
                return with_note(result, "refused_connections", note)
    return result
