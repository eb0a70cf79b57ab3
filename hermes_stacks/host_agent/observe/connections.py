"""Lists the connections that an account's proxy and firewall denied, and those that the proxy made."""

from __future__ import annotations

import ipaddress
import json
import re
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hermes_stacks.host_agent.observe import probes
from hermes_stacks.host_agent.protocol import PROXY_NAME, Event, Refused, proxy_unit

OF_EARLIER_HOSTS = ".connections"  # in the policy folder
UNLISTED, HOST_PORT, PRIVATE = "not on the allowlist", "a port of the host", "a private network"
_REASONS = {"name": UNLISTED, "address": "leads to a private or local address"}
_NEWEST_LINES = _MOST_ROWS = 20000
_OF_DENIALS = "SYSLOG_FACILITY=3"
_PROBED = (probes.LOOPBACK, probes.ELSEWHERE, PROXY_NAME)


def _output(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"{command[0]} could not list the denials. Run `up`. {done.stderr.strip()}")
    return done.stdout


class _Logged(NamedTuple):
    time: float
    host: str
    port: int
    outcome: str
    is_denied: bool


def _journal(account: str, *options: str) -> Iterator[tuple[float, str]]:
    """Reads the proxy's journal, which has a line for each connection that has ended."""
    command = ["journalctl", "--quiet", "--output=json", "--output-fields=MESSAGE", *options]
    with subprocess.Popen(
        [*command, f"_SYSTEMD_UNIT={proxy_unit(account)}"], stdout=subprocess.PIPE
    ) as journal:
        for entry in map(json.loads, journal.stdout or ()):
            yield int(entry["__REALTIME_TIMESTAMP"]) / 10**6, str(entry.get("MESSAGE")).strip()
    if journal.returncode:
        raise Refused("journalctl could not list the proxy's connections.")


def proxy_lines(policy: str, account: str, since: float = 0) -> Iterator[tuple[float, str]]:
    """Yields the proxy's lines with their times, first those that a move brought from earlier hosts."""
    with suppress(FileNotFoundError), open(f"{policy}/{OF_EARLIER_HOSTS}") as earlier:
        yield from ((moment, said) for moment, said in map(json.loads, earlier) if moment >= since)
    yield from _journal(account, f"--since=@{max(0, int(since))}")


def _logged(lines: Iterable[tuple[float, str]]) -> Iterator[_Logged]:
    for moment, said in lines:
        # The account chose these words, and they are about to reach a terminal.
        if found := re.fullmatch(r"denied (name|address) ([!-~]{1,255}) (\d+)", said):
            if found[2] not in _PROBED and found.group(2, 3) != ("localhost", "9"):
                yield _Logged(moment, found[2], int(found[3]), _REASONS[found[1]], True)
        elif found := re.fullmatch(r"(\d{3}) ([!-~]{1,255}) (\d+) (\d+)", said):
            outcome = "not reached" if found[1] == "503" else "allowed"
            yield _Logged(moment - int(found[4]) / 1000, found[2], int(found[3]), outcome, False)


def _by_proxy(account: str) -> Iterable[dict[str, Any]]:
    rows: dict[tuple[str, int, str], dict[str, Any]] = {}
    for moment, host, port, reason, _ in _logged(_journal(account, f"--lines={_NEWEST_LINES}", _OF_DENIALS)):
        row = rows.setdefault(
            (host, port, reason), {"host": host, "port": port, "reason": reason, "count": 0}
        )
        row.update(count=row["count"] + 1, last=int(moment))
    return rows.values()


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
    return HOST_PORT if _is_own(host) else PRIVATE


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


def events_since(policy: str, account: str, has_proxy: bool, since: float) -> dict[str, Any]:
    """Returns the `events` of the account's proxy and firewall, and the `gaps` in them.

    Connections that are alike in one minute are one event. A flood of names is summed up by the hour.
    """
    events: dict[tuple[object, ...], Event] = {}
    start = f"--since=@{max(0, int(since))}"
    for each in _logged(proxy_lines(policy, account, since)):
        key: tuple[object, ...] = (each.time // 60, *each[1:])
        place = f"{each.host}:{each.port}"
        if key not in events and len(events) >= _MOST_ROWS:
            key, place = (each.time // 3600, each.outcome), "more hosts"
        event = events.get(key) or Event(
            each.time, "connection", "proxy", place, each.outcome, each.is_denied, 0
        )
        events[key] = event._replace(times=event.times + 1)
    found = list(events.values())
    with suppress(Refused):  # its rules are gone after `destroy`
        for row in _by_firewall(account, has_proxy):
            if row["last"] >= since and row["host"] not in _PROBED:
                place = f"{row['host']}:{row['port']}"
                found.append(
                    Event(row["last"], "connection", "firewall", place, row["reason"], True, row["count"])
                )
    lost = "Suppressed" in _output(
        "journalctl", "--quiet", start, f"OBJECT_SYSTEMD_UNIT={proxy_unit(account)}"
    )
    gaps = ["The proxy logged so much that the host's journal dropped some of it."] * lost
    return {"events": found, "gaps": gaps}
