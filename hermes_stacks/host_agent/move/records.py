"""Carries the broker's ledger and the proxy's record of connections to the new host, as lines of JSON."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker import ledger
from hermes_stacks.host_agent.broker.records import state_folder
from hermes_stacks.host_agent.observe import connections
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import users

_TABLES = ("days", "calls", "requests")
_END = b'"end"\n'


def _send(rows: Iterable[Any]) -> None:
    sys.stdout.buffer.writelines(json.dumps(row).encode() + b"\n" for row in rows)
    sys.stdout.buffer.write(_END)


def _received() -> Iterator[Any]:
    for line in sys.stdin.buffer:
        if line == _END:
            return
        yield json.loads(line)
    raise ValueError("cut short")


@contextlib.contextmanager
def _ledger(policy: str) -> Iterator[sqlite3.Connection]:
    """Opens the ledger for one transaction, as its owner. The broker may have it open too."""
    path = Path(state_folder(policy), ledger.FILE)
    if (owner := path.parent.stat().st_uid) != os.getuid():
        users.become(owner)
    try:
        opened = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=20)
        with contextlib.closing(opened), opened:
            opened.execute("BEGIN")
            yield opened
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise Refused(f"the ledger {path} could not be moved: {error}") from None


def send_ledger(policy: str) -> None:
    with _ledger(policy) as opened:
        _send([table, row] for table in _TABLES for row in opened.execute(f"SELECT * FROM {table}"))


def receive_ledger(policy: str) -> None:
    with _ledger(policy) as opened:
        for table in _TABLES:
            opened.execute(f"DELETE FROM {table}")
        for table, row in _received():
            opened.execute(
                f"INSERT INTO {_TABLES[_TABLES.index(table)]} VALUES ({','.join('?' * len(row))})", row
            )


def send_connections(policy: str, account: str) -> None:
    _send(connections.proxy_lines(policy, account))


def receive_connections(policy: str) -> None:
    place = Path(policy, connections.OF_EARLIER_HOSTS)
    with open(draft := f"{place}.new", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        try:
            file.writelines(json.dumps([float(moment), str(said)]) + "\n" for moment, said in _received())
        except (ValueError, TypeError):
            raise Refused("the record of connections did not arrive whole.") from None
    os.replace(draft, place)
