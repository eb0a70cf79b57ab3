"""What the operator's side and the host agent agree on: requests, records and the names of units."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple


class Refused(Exception):
    """The host is not as the operation needs it."""


class Request(NamedTuple):
    """A call of one function. It travels as one line of JSON, and so does the answer."""

    module: str
    function: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    machine: str | None = None
    """The id that the host must have."""
    streams: bool = False
    """Whether the function writes to standard output, so that the answer goes to standard error."""
    idle_seconds: float = 0
    """How long the server waits for another request."""

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Request:
        return cls(**json.loads(line))


FindingKind = Literal[
    # The gateway
    "stray_gateway", "runs_while_paused", "gateway_inactive", "disabled", "gateway_frozen",
    "gateway_unproven", "gateway_out_of_tasks", "slice_out_of_tasks", "gateway_silent", "gateway_phase",
    "other_profiles", "replaced_database", "replaced_folder", "listener_public", "listener_silent",
    "no_certificate", "site_not_served", "site_misrouted", "emergency_stop",
    # Other services, the firewall and the sandbox
    "service_stopped", "backup_failed", "backup_late", "firewall_gone", "sandbox_broken", "sandboxes_unknown",
    "sandbox_dead", "hermes_closed", "ledger_unreadable", "ledger_gone", "broker_differs",
    "alerts_unsent", "heartbeat_unsent", "alerts_late", "move_unfinished", "service_silent",
    # Files
    "missing", "foreign", "altered", "unwritable", "closed", "damaged", "locked", "disk_full", "unfinished",
    "placeholder_filled", "other_profile", "job_paused", "job_altered", "cannot_be_kept",
    # Other users
    "group_member", "reader", "open_socket",
]  # fmt: skip


class Finding(NamedTuple):
    """One thing that is wrong on a host. observe/findings.py has the sentence and the fix for each kind."""

    kind: FindingKind
    subject: str
    values: Sequence[str] = ()


class Event(NamedTuple):
    """One line of `activity`."""

    time: float
    kind: Literal["message", "tool", "job", "memory", "skill", "connection", "model"]
    source: Literal["hermes", "proxy", "firewall", "broker"]
    """Who recorded it. The agent can change only what Hermes did."""
    subject: str
    text: str = ""
    refused: bool = False
    times: int = 1
    cost_usd: float | None = None


class Service(NamedTuple):
    """A systemd unit that runs for as long as its stack is up. A role writes and enables the unit."""

    name: str
    """Names it in `logs`."""
    unit: str
    title: str
    """Names it in a finding, as in "its proxy"."""
    loss: str
    """What follows while it is stopped, as in "it reaches no site"."""
    logs: Sequence[str] = ()
    """The units whose journal `logs` shows."""
    files: Sequence[str] = ()
    """The policy files that it reads as it starts. An update or its rollback restarts it if one changes."""
    pauses: bool = False
    """Whether `pause` stops it. Its unit then needs `ConditionPathExists=!` with the file PAUSED."""
    reloads: Sequence[str] = ()
    """The policy files that it reads again on `systemctl reload`.

    It gets them ahead of an update's rehearsal, and a change of them alone leaves the gateway running.
    """


class PlanRecord(NamedTuple):
    """What the host agent reads of a generation's plan. The fields are named as in plan/stored.py."""

    stack: str = "{}"
    hermes_command: str = ""
    config: Mapping[str, Any] = {}
    env: Mapping[str, str] = {}
    policy_files: Mapping[str, Any] = {}
    sandbox: Mapping[str, Any] = {}
    roles: Sequence[Mapping[str, Any]] = ()
    listeners: Sequence[Mapping[str, Any]] = ()
    services: Sequence[Sequence[Any]] = ()

    @classmethod
    def of(cls, generation: Mapping[str, Any] | None) -> PlanRecord:
        """Reads a generation's record, and leaves it to the operator's side to refuse a damaged one."""
        stored = (generation or {}).get("plan", {})
        return cls(**{name: stored[name] for name in cls._fields if name in stored})

    def whole(self) -> PlanRecord:
        """Returns itself, or raises for a damaged record, whose gaps must not be taken for nothing to do."""
        if not (self.sandbox and self.hermes_command and self.config):
            raise Refused("the record of a generation is damaged")
        return self

    @property
    def service_records(self) -> list[Service]:
        return [Service(*fields) for fields in self.services]

    @property
    def ports(self) -> list[int]:
        return [listener["port"] for listener in self.listeners]

    def has_service(self, name: str) -> bool:
        return any(service.name == name for service in self.service_records)

    def variables_of(self, role: str) -> Mapping[str, Any]:
        """Returns the variables of the named role, and none if the plan does not have it."""
        return next((each["variables"] for each in self.roles if each["name"] == role), {})


# The services that the host agent knows more about.
GATEWAY, PROXY, BROKER, BACKUP, ALERTS = "gateway", "proxy", "broker", "backup", "alerts"
DASHBOARD_USER, DASHBOARD_PASSWORD = "hermes", "DASHBOARD_PASSWORD"  # a name, and the name of a secret
PROXY_NAME = "hermes-stacks"  # under which a browser asks for the pictures of Squid's error pages
PAUSED = ".paused"  # in the policy folder
SECRET_FILES = "*-secrets*"  # in the policy folder: JSON objects that root alone can read


def gateway_unit(policy: str) -> str:
    """Names the gateway's unit. Hermes rewrites units named hermes-gateway*, so ours is named otherwise."""
    return f"hermes-stacks-{os.path.basename(policy)}.service"


def backup_unit(policy: str, kind: Literal["service", "timer"]) -> str:
    return f"hermes-stacks.backup.{os.path.basename(policy)}.{kind}"


def alerts_unit(policy: str) -> str:
    return f"hermes-stacks.alerts.{os.path.basename(policy)}.service"


def broker_unit(policy: str) -> str:
    return f"hermes-stacks.broker.{os.path.basename(policy)}.service"


def dashboard_unit(policy: str, kind: Literal["service", "socket"]) -> str:
    return f"hermes-stacks.dashboard.{os.path.basename(policy)}.{kind}"


def dashboard_socket(policy: str) -> str:
    return f"/run/{dashboard_unit(policy, 'socket')}"


def denials_folder(account: str) -> str:
    """Names the folder whose file `recent` has the proxy's latest refusals. The firewall's role makes it."""
    return f"/run/hermes-stacks.denied.{account}"


def firewall_unit(account: str) -> str:
    return f"hermes-stacks.firewall.{account}.service"


def proxy_unit(account: str) -> str:
    return f"hermes-stacks.proxy.{account}.service"
