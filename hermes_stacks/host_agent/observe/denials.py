"""Lists the connections that an account's proxy and firewall denied."""

from __future__ import annotations

import ipaddress
import json
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from hermes_stacks.host_agent.observe import probes
from hermes_stacks.host_agent.protocol import Refused, proxy_unit

_REASONS = {"name": "not on the allowlist", "address": "leads to a private or local address"}
_NEWEST_LINES = 20000
_PROBED = (probes.LOOPBACK, probes.ELSEWHERE)


def _output(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"{command[0]} could not list the denials. Run `up`. {done.stderr.strip()}")
    return done.stdout


def _by_proxy(account: str) -> Iterator[dict[str, Any]]:
    unit = f"_SYSTEMD_UNIT={proxy_unit(account)}"
    journal = _output(
        "journalctl", unit, f"--lines={_NEWEST_LINES}", "--output=json", "--output-fields=MESSAGE"
    )
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for entry in map(json.loads, journal.splitlines()):
        # The account chose these words, and they are about to reach a terminal.
        if found := re.fullmatch(r"denied (name|address) ([!-~]{1,255}) (\d+)\s*", str(entry.get("MESSAGE"))):
            reason, host, port = found.groups()
            row = rows.setdefault(
                found.groups(), {"host": host, "port": int(port), "reason": _REASONS[reason], "count": 0}
            )
            row.update(count=row["count"] + 1, last=int(entry["__REALTIME_TIMESTAMP"]) // 10**6)
    return (row for row in rows.values() if (row["host"], row["port"]) != ("localhost", 9))


def _is_own(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
            trial.bind((address, 0))
    except OSError:
        return False
    return not ipaddress.ip_address(address).is_multicast


def _reason(host: str, protocol: object, port: int, has_proxy: bool) -> str:
    if has_proxy:
        return "direct DNS" if port == 53 else f"direct {str(protocol).upper()}"
    return "a port of the host" if _is_own(host) else "a private network"


def _by_firewall(account: str, has_proxy: bool) -> Iterator[dict[str, Any]]:
    listing = json.loads(_output("nft", "--json", "list", "table", "inet", f"hermes-stacks.{account}"))
    for denied in (each["set"] for each in listing.get("nftables", []) if "set" in each):
        for element in (each["elem"] for each in denied.get("elem", [])):
            host, protocol, port = element["val"]["concat"]
            yield {
                "host": host,
                "port": port,
                "reason": _reason(host, protocol, port, has_proxy),
                "count": element["counter"]["packets"],
                "last": int(time.time()) - denied["timeout"] + element.get("expires", 0),
            }


def denials(account: str, has_proxy: bool) -> list[dict[str, Any]]:
    """Lists the denied connections, newest first, without those that the checks tried."""
    found = (*(_by_proxy(account) if has_proxy else ()), *_by_firewall(account, has_proxy))
    rows = [row for row in found if row["host"] not in _PROBED]
    return sorted(rows, key=lambda row: -row["last"])
