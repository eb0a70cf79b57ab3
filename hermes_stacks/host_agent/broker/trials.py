"""Tries new keys at their hosts before the broker gets them, so that a bad one never reaches a live agent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request

from hermes_stacks.host_agent.broker import records
from hermes_stacks.host_agent.broker.records import Route
from hermes_stacks.host_agent.observe import model_probe
from hermes_stacks.host_agent.protocol import PlanRecord
from hermes_stacks.host_agent.system import files, users
from hermes_stacks.host_agent.update import generations

# The path and the header with which a bot asks who it is.
_WHO_AM_I = {
    "telegram": ("/bot{}/getMe", ""),
    "slack": ("/api/auth.test", "Bearer {}"),
    "discord": ("/api/v10/users/@me", "Bot {}"),
}
_SLACK_REFUSALS = re.compile(r'"(invalid_auth|token_revoked|token_expired|account_inactive)"')


def _platform_refuses(route: Route, place: str, key: str) -> bool:
    path, header = _WHO_AM_I[place]
    if place == "slack" and key.startswith("xapp-"):  # an app's token is no bot's, and is meant for this call
        path = "/api/apps.connections.open"
    headers = {"User-Agent": "hermes-stacks", **({"Authorization": header.format(key)} if header else {})}
    request = Request(route.url + path.format(key), None if place == "discord" else b"", headers)
    opener = model_probe.opener_for(route.url, None, proxies={})
    # An outage says nothing of the key.
    with suppress(Exception), opener.open(request, timeout=20) as answer:
        return answer.status == 401 or bool(_SLACK_REFUSALS.search(answer.read(2000).decode()))
    return False


def _refusals(routes: Sequence[Route], keys: Mapping[str, str], record: Any) -> Iterator[list[str]]:
    for route in (route for route in routes if "*" not in route.host):
        for name, place in route.keys.items():
            tokens = records.parts_of(name, keys[name]) if name in keys and place in _WHO_AM_I else ()
            if any(_platform_refuses(route, place, token) for token in tokens):
                yield [name, f"{place} refuses the token"]
    # Hermes named this endpoint, so it gets the key only if the broker would send it there too.
    endpoint = record.get("model_endpoint") or {}
    url, name = urlsplit(endpoint.get("base_url", "")), endpoint.get("key", "")
    host, is_tls = url.hostname or "", url.scheme == "https"
    own = records.route_to(routes, records.route_host(host, is_tls), url.port or (443 if is_tls else 80))
    if name in keys and own and name in own.keys and own.tls == is_tls:
        asked = {**endpoint, "api_key": keys[name], "authorities": None, "proxies": {}}
        answer = model_probe.probe(asked, model_probe.model_named(PlanRecord.of(record).config))
        faults = {"bad key": "the endpoint refuses the key", "no credit": "its account has no credit left"}
        if answer["verdict"] in faults:
            yield [name, f"{faults[answer['verdict']]} ({answer['reason']})"]


def refused_keys(policy: str) -> list[list[str]]:
    """Lists each staged key that is new and that its host refuses, with the reason."""
    staged = Path(policy, generations.TRANSACTION, "files")
    old = files.read_json(Path(policy, generations.CURRENT, records.SECRETS)) or {}
    new = {
        name: key for name, key in files.read_json(staged / records.SECRETS).items() if old.get(name) != key
    }
    routes = [Route(**each) for each in files.read_json(staged / records.ROUTES)["routes"]]
    tried = partial(_refusals, routes, new, generations.current_record(policy) or {})
    return list(users.as_user(users.STRANGER, lambda: list(tried()))) if new else []
