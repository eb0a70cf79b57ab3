"""A stack in plain words, for the report that its client gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from hermes_stacks.host_agent.broker.ledger import TOKENS
from hermes_stacks.operations.by_host import by_host
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.status import Health, health_on
from hermes_stacks.operations.usage import usage_on
from hermes_stacks.plan.planner import Plan

_DAYS = 30


@dataclass(frozen=True)
class Overview:
    health: Health
    reach: list[str]
    turns: dict[str, int] | None
    """By day. None where they could not be read. There is no cost: the client may pay another price."""
    tokens: int
    has_backups: bool


def _network(plan: Plan) -> Iterator[str]:
    if plan.stack.network == "none":
        yield "Its commands have no network."
    if plan.allowed_hosts is None:
        yield "The agent can reach any site that its server can."
    else:
        yield f"On the internet, the agent can reach {', '.join(plan.allowed_hosts) or 'nothing'}" + (
            ", and nothing else." if plan.allowed_hosts else "."
        )
    if ports := plan.stack.account.host_ports:
        yield f"It can also reach these ports of its server: {', '.join(map(str, ports))}."


def reach_of(plan: Plan) -> Iterator[str]:
    stack = plan.stack
    if "isolated" not in plan.sandbox.guarantees:
        yield "Its commands have NO sandbox: they can use every file of its account, keys included."
    else:
        can = "read and change" if stack.workspace.writable else "read"
        yield f"Its commands run in a sandbox, and can {can} the files of its workspace."
    if stack.backend in ("bubblewrap", "ssh"):
        yield "They can also read the files that their server shows to any account."
    for mount in plan.context.mounts:
        yield f"They can {'read and change' if mount.writable else 'read'} {mount.source}."
    real = (
        variable for variable, name in plan.context.secret_variables.items() if name not in plan.stand_ins
    )
    if given := sorted({*real, *stack.agent.credential_files}):
        yield f"They are given these credentials: {', '.join(given)}."
    yield from _network(plan)
    if servers := plan.config.get("mcp_servers"):
        yield f"It can use these services: {', '.join(servers)}."
    for name, platform in stack.gateway.platforms.items() if stack.gateway else ():
        count = len(platform.allowed_users)
        who = (
            "Anyone"
            if platform.public
            else f"{count} listed user{'s' * (count > 1)}, and any that are paired,"
        )
        yield f"{who} can talk to it on {name.replace('_', ' ').title()}."
    if "api" in stack.listeners:
        yield "Whoever has the key to its API can talk to it there."


def overview_of(deployed: DeployedStack) -> Overview:
    (group,) = by_host(deployed.project, [deployed.context])
    (health,) = health_on(group)
    today = datetime.now(UTC).date()
    days = [today - timedelta(before) for before in reversed(range(_DAYS))]
    rows = usage_on(group, days[0], today)[deployed.name]
    turns, tokens = None, 0
    if not isinstance(rows, str):
        turns = {str(day): sum(row["turns"] for row in rows if row["day"] == str(day)) for day in days}
        tokens = sum(row[kind] for row in rows for kind in TOKENS)
    plan = deployed.plan if health.generation else None
    return Overview(
        health, list(reach_of(plan)) if plan else [], turns, tokens, bool(plan and plan.stack.backup)
    )
