"""What the planner, the checks and the running broker agree on."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

# In the policy folder.
SCRIPT, ROUTES, BUDGET, SECRETS = "broker", "broker.json", "broker-budget.json", "broker-secrets"
SALT = "broker-secrets-salt"  # also its name in that file, which no secret can have
AUTHORITY, CERTIFICATE = "broker-authority.crt", "broker-certificate.pem"
SETTINGS = "settings.json"  # in its folder in /run: all but the certificate, as the running broker has it
PORT = 929  # for Squid. The ports after it are for the routes that have an address.
PROBE_PATH = "/chat/completions?hermes-stacks-check"  # a refusal of it stays out of the record
REFUSED = "X-Hermes-Stacks-Refused"  # the header of the broker's own answers, with a `Reason`
Reason = Literal["budget", "unpriced", "unmetered", "foreign key", "host", "action", "size", "fault"]
Place = Literal["header", "tavily", "telegram", "slack", "discord"]
"""Where in a request a key goes. All but Telegram's may also be in a header."""
# Hermes and the clients tell kinds of key apart by these. The last two are the public ids of
# Telegram's and Discord's bots.
_PREFIX = re.compile(
    r"sk-ant-(api|oat|admin)\d\d-|sk-(ant|or-v1|or|proj|kimi)-|(sk|cc|xox[a-z]|xapp|glpat|tvly|fc|xai|nvapi)-"
    r"|(gh[pousr]|github_pat|hf)_|eyJ|AIza"
    r"|\d{5,12}:(?=[\w-]{30})|[\w-]{23,28}\.(?=[\w-]{6}\.[\w-]{27})|"
)


class Route(NamedTuple):
    """One endpoint whose traffic goes through the broker."""

    host: str
    """A name, `*.NAME` for one more label, or an IPv4 address."""
    port: int
    tls: bool
    keys: Mapping[str, Place] = {}
    """The secrets that may go there."""
    headers: Sequence[str] = ()
    """Headers that carry a key, besides the usual ones."""
    is_model: bool = False
    service: str = ""
    """The name under which `budget.prices` has the price of a request."""
    admits_others: bool = False
    """Whether the stack also has a key for it that the broker does not hold."""
    listener: int = 0
    """The broker's port to which the firewall leads it. A name has none, and comes through Squid."""

    paths: Sequence[str] = ()
    """The paths of the stack's `base_url`s there. Empty for a provider, which goes by the body's model."""

    def has_host(self, host: str) -> bool:
        return bool(re.fullmatch(re.escape(self.host).replace(r"\*", r"[\w-]+"), host.lower(), re.ASCII))

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}:{self.port}"


def route_to(routes: Sequence[Route], host: str, port: int) -> Route | None:
    """Returns the route to an endpoint. One that names the host comes before a pattern."""
    found = (route for route in routes if route.port == port and route.has_host(host))
    return min(found, key=lambda route: "*" in route.host, default=None)


def route_host(host: str, is_tls: bool) -> str:
    """Returns the host under which a URL's endpoint is routed. Without TLS, loopback needs only one name."""
    return "127.0.0.1" if host in ("localhost", "0.0.0.0") and not is_tls else host


def parts_of(name: str, key: str) -> list[str]:
    """Returns the tokens in a secret. Hermes takes one for each of Slack's workspaces."""
    return [part.strip() for part in key.split(",")] if name == "SLACK_BOT_TOKEN" else [key]


def stand_ins(name: str, key: str, salt: str) -> dict[str, str]:
    """Returns each token of a secret by its stand-in, which stays the same when it is replaced by its like.

    Commands can reach the broker too, so without the host's random salt nobody can work one out.
    """
    found = {}
    for index, part in enumerate(parts_of(name, key)):
        prefix, ending = _PREFIX.match(part), hmac.digest(salt.encode(), f"{name} {index}".encode(), "sha256")
        middle = name.lower().replace("_", "-")
        found[f"{prefix[0] if prefix else ''}stand-in-for-{middle}-{ending.hex()[:32]}"] = part
    return found


def listening_address(uid: int) -> str:
    """Returns the loopback address of an account's Squid and broker. The firewall's role has the same sum."""
    return f"127.{64 + uid // 65536 % 64}.{uid // 256 % 256}.{uid % 256}"


def run_folder(policy: str) -> str:
    return f"/run/hermes-stacks.broker.{os.path.basename(policy)}"


def state_folder(policy: str) -> str:
    """Returns the ledger's folder. It is beside the stack's data, which only the account can enter."""
    return f"/var/lib/hermes-stacks/{os.path.basename(policy)}.broker"
