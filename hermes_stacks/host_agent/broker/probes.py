"""Tries the running broker. Each request is one that it refuses, so none leaves the host."""

from __future__ import annotations

import http.client
import json
import os
import pwd
import socket
import ssl
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker import hand_over, ledger, records
from hermes_stacks.host_agent.broker.records import Route
from hermes_stacks.host_agent.system import files, users

_UNPRICED = json.dumps({"model": "hermes-stacks-unpriced", "messages": []})


def _reason(route: Route, proxy: tuple[str, int], authority: str, method: str, key: str = "") -> str:
    """Sends a request as Hermes would, and returns the broker's reason for refusing it."""
    host, path = route.host.replace("*", "hermes-stacks"), records.PROBE_PATH
    place = (host, route.port) if route.listener else proxy
    line = http.client.HTTPConnection(*place, timeout=30)
    if route.tls:
        trusted = ssl.create_default_context(cadata=authority)
        line = http.client.HTTPSConnection(*place, timeout=30, context=trusted)
    if route.tls and not route.listener:
        line.set_tunnel(host, route.port)
    elif not route.listener:
        path = f"http://{host}:{route.port}{path}"
    try:
        body = _UNPRICED if method == "POST" else None
        line.request(method, path, body, {"Authorization": f"Bearer {key}"} if key else {})
        answer = line.getresponse()
        return answer.headers.get(records.REFUSED) or f"HTTP {answer.status}"
    except (OSError, http.client.HTTPException) as error:
        return str(getattr(error, "verify_message", "") or error)


def _reasons(route: Route, proxy: tuple[str, int], authority: str, is_capped: bool) -> dict[str, str]:
    """Returns the reason that the broker gave, by the one that it should have."""
    ask = partial(_reason, route, proxy, authority)
    found = {"action": ask("TRACE")}
    if found["action"] != "action":  # so the others might reach the real host
        return found
    if route.keys and not (route.admits_others or route.service):
        found["foreign key"] = ask("GET", "hermes-stacks-foreign")
    if is_capped and route.is_model:
        found["unpriced"] = ask("POST")
    return found


def _connects(address: str, port: int) -> bool:
    with socket.socket() as line:
        line.settimeout(10)
        return not line.connect_ex((address, port))


def _findings(policy: Path, account: str, proxy: tuple[str, int], urls: list[str]) -> Iterator[str]:
    wanted, uid = hand_over.settings_in(policy), pwd.getpwnam(account).pw_uid
    given = Path(records.run_folder(str(policy)), records.SETTINGS)
    running = files.read_json(given) or {}
    if differing := [name for name, value in wanted.items() if running.get(name) != value]:
        yield f"the broker does not run with the stack's {' and '.join(differing)}"
    routes, authority = [Route(**each) for each in wanted["routes"]], (policy / records.AUTHORITY).read_text()
    is_capped = ledger.is_capped(wanted["budget"])
    for route in (route for route in routes if route.url in urls):
        reasons = users.as_user(uid, partial(_reasons, route, proxy, authority, is_capped))
        for expected, got in reasons.items():
            if got != expected:
                yield f"{route.url} does not lead to a broker that refuses for `{expected}` ({got[:100]})"
    for port in {records.PORT, *filter(None, (route.listener for route in routes))}:
        if users.as_user(users.STRANGER, partial(_connects, wanted["address"], port)):
            yield "another account can use the broker"
    private = [given, policy / records.CERTIFICATE, Path(records.state_folder(str(policy)))]
    for who, words in ((uid, "the account"), (users.STRANGER, "another account")):
        for path in users.as_user(who, partial(_open_to_us, private)):
            yield f"{words} can open {path}"


def _open_to_us(paths: list[Path]) -> list[str]:
    return [str(path) for path in paths if os.access(path, os.X_OK if os.path.isdir(path) else os.R_OK)]


def findings(policy: str, account: str, proxy: list[Any], urls: list[str]) -> list[str]:
    """Lists what is wrong with the broker. `urls` are the routes that the account may reach."""
    return list(dict.fromkeys(_findings(Path(policy), account, (proxy[0], proxy[1]), urls)))
