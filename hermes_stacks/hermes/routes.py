"""Decides which secrets the broker holds, and which endpoints go through it."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from hermes_stacks.hermes.key_uses import SEARCH_SERVICES, Use, uses_of
from hermes_stacks.hermes.providers import PROVIDERS
from hermes_stacks.host_agent.broker.records import PORT, Route, route_host
from hermes_stacks.spec.proxy import host_and_port, is_address
from hermes_stacks.spec.stack import Stack

_HOST = re.compile(r"(\*\.)?[a-z0-9_][a-z0-9_.-]{0,252}")
_Endpoint = tuple[str, int]


@dataclass(frozen=True)
class Brokerage:
    routes: list[Route] = field(default_factory=list)
    """Empty for a stack without a broker."""
    uses: list[Use] = field(default_factory=list)
    """Each has the reason why it does not go through the broker, if it does not."""

    @property
    def secrets(self) -> list[str]:
        return sorted({name for route in self.routes for name in route.keys})

    @property
    def for_commands(self) -> list[Route]:
        given = {name for use in self.uses if use.is_below("env") for name in use.secrets}
        return [route for route in self.routes if given & route.keys.keys() and not route.listener]

    def carries(self, key: str) -> bool:
        """Returns whether the broker holds a secret that is given at or below this key of the stack."""
        return any(use.is_below(key) and not use.obstacle for use in self.uses if use.secrets)


def why_no_broker(stack: Stack) -> str:
    if not stack.dedicated:
        return "a stack in your own account has no broker"
    return "" if stack.account.broker else "`account.broker` is off"


def _endpoint(url: str) -> _Endpoint:
    host, port = host_and_port(url)
    return route_host(host, url.lower().startswith("https")), port


def _with_obstacles(stack: Stack) -> list[Use]:
    """Returns the stack's uses. A secret that one of them must have in the clear is brokered for none."""
    uses = uses_of(stack)
    for index, use in enumerate(uses):
        if not all(_HOST.fullmatch(_endpoint(url)[0]) for url in use.urls):
            uses[index] = replace(use, obstacle="its address is neither a host name nor an IPv4 address")
    uses = [replace(use, obstacle=why_no_broker(stack) or use.obstacle) for use in uses]
    while True:
        clear = {name: use.obstacle for use in uses if use.obstacle for name in use.secrets}
        spread = [
            replace(u, obstacle=u.obstacle or next(filter(None, map(clear.get, u.secrets)), "")) for u in uses
        ]
        if spread == uses:
            return uses
        uses = spread


def _route(endpoint: _Endpoint, uses: list[tuple[Use, str]]) -> Route:
    host, carried = endpoint[0], [use for use, _ in uses if not use.obstacle]
    is_provider = any(host in provider.hosts.split() for provider in PROVIDERS.values())
    services = (name for name, (_, its_host) in SEARCH_SERVICES.items() if its_host == host)
    keys = {
        name: use.place
        for use in sorted(carried, key=lambda use: use.place != "header")
        for name in use.secrets
    }
    return Route(
        *endpoint,
        tls=any(url.lower().startswith("https") for _, url in uses),
        keys=dict(sorted(keys.items())),
        headers=sorted({header.lower() for use in carried for header in use.headers}),
        is_model=is_provider or any(use.is_model for use in carried),
        service=next(services, ""),
        admits_others=len(carried) < len(uses),
        paths=[] if is_provider else sorted({urlsplit(url).path for use, url in uses if use.is_model}),
    )


def brokerage_of(stack: Stack) -> Brokerage:
    uses, by_endpoint = _with_obstacles(stack), dict[_Endpoint, list[tuple[Use, str]]]()
    for use in uses:
        for url in use.urls:
            by_endpoint.setdefault(_endpoint(url), []).append((use, url))
    routes: list[Route] = []
    for endpoint, its_uses in sorted(by_endpoint.items()):
        # A model without a key has nothing to hide, and comes through the broker only to be metered.
        if any(not use.obstacle and (use.secrets or stack.budget) for use, _ in its_uses):
            has_address = is_address(endpoint[0]) or endpoint[0] == "localhost"
            listener = PORT + 1 + sum(bool(route.listener) for route in routes) if has_address else 0
            routes.append(_route(endpoint, its_uses)._replace(listener=listener))
    return Brokerage(routes, uses)
