"""A stack in plain words, for the report that its client gets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from hermes_stacks.backends import backend_named
from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.alerts import sending
from hermes_stacks.host_agent.broker.ledger import TOKENS
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.operations.by_host import by_host
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.status import Health, health_on
from hermes_stacks.operations.usage import usage_on
from hermes_stacks.plan.planner import Plan
from hermes_stacks.spec.network import UNFILTERED

_DAYS = 30


@dataclass(frozen=True)
class Overview:
    health: Health
    answers: dict[str, list[str]]
    """The sentences that answer each of a client's questions. Empty for a stack that is not up."""
    turns: dict[str, int] | None
    """By day. None where they could not be read. They have no cost: the client may pay another price."""
    tokens: int
    has_backups: bool


def _network(plan: Plan) -> Iterator[str]:
    if plan.stack.network == "none":
        yield "Its commands have no network."
    if plan.allowed_hosts is None:
        yield "The agent can reach any site on the internet."
    else:
        yield f"Over the network, the agent can reach {', '.join(plan.allowed_hosts) or 'nothing'}" + (
            ", and nothing else." if plan.allowed_hosts else "."
        )
    if networks := plan.stack.private_networks:
        named = "all that its server can" if UNFILTERED in networks else ", ".join(networks)
        yield f"Of private networks, it can reach {named}."
    if ports := plan.stack.account.host_ports:
        yield f"It can also reach these ports of its server: {', '.join(map(str, ports))}."


def reach_of(plan: Plan) -> Iterator[str]:
    stack = plan.stack
    if "isolated" not in plan.sandbox.guarantees:
        yield "Its commands have NO sandbox: they can use every file of its account, keys included."
    else:
        can = "read and change" if stack.workspace.writable else "read"
        yield f"Its commands run in a sandbox, and can {can} the files of its workspace."
    if stack.has_sandbox and not backend_named(stack.backend).has_image:
        yield "They can also read the files that their server shows to any account."
    for mount in plan.context.mounts:
        yield f"They can {'read and change' if mount.writable else 'read'} {mount.source}."
    yield from _network(plan)
    if (git := stack.agent.git) and (forges := sorted({*git.https, *git.ssh})):
        yield f"It can read and change the repositories that its git logins allow, at {', '.join(forges)}."
    if servers := plan.config.get("mcp_servers"):
        yield f"It can use these services: {', '.join(servers)}."
    for name, platform in stack.gateway.platforms.items() if stack.gateway else ():
        count = len(platform.allowed_users)
        listed = f"{count} listed user{'s' * (count > 1)}, and any that are paired,"
        who = "Anyone" if platform.public else listed
        yield f"{who} can talk to it on {name.replace('_', ' ').title()}."
    if "api" in stack.listeners:
        yield "Whoever has the key to its API can talk to it there."
    if stack.dashboard:
        where = f"at https://{domain}" if (domain := stack.dashboard.domain) else "and a login to its server"
        yield f"Whoever has the password of its dashboard {where} can read every conversation."


def _secrets(plan: Plan) -> Iterator[str]:
    stack, hidden = plan.stack, set(plan.stand_ins)
    held = set(plan.secret_env.values()) - hidden
    readable = (set(plan.context.secret_variables.values()) - hidden) | set(stack.agent.credential_secrets)
    if "isolated" not in plan.sandbox.guarantees:
        # In your own account, the services' secrets are files of that account too.
        readable = readable.union(held, *([] if stack.dedicated else plan.secret_files.values()))
    hidden = hidden.union(stack.agent.git.key_secrets if stack.agent.git else ()) - readable
    if readable:
        yield f"Its commands can read these, so it could pass them on: {', '.join(sorted(readable))}."
    else:
        yield "Its commands are given no secret."
    if held - readable:
        names = ", ".join(sorted(held - readable))
        yield f"The program that runs the agent holds these, and does not give them to its commands: {names}."
    if hidden:
        yield f"It can use these, but never sees them: {', '.join(sorted(hidden))}."
    yield "It also sees any secret that someone writes to it, or puts into its files."


def _cost(plan: Plan) -> Iterator[str]:
    budget = plan.stack.budget
    caps = {"a day": budget.daily, "a month": budget.monthly} if budget else {}
    if amounts := [f"${amount:,.2f} {span}" for span, amount in caps.items() if amount is not None]:
        yield f"Its model and its searches are capped at {' and '.join(amounts)}, at the prices on record."
        yield "At the cap it stops working, and says so. Calls that are under way then are still paid for."
    else:
        yield "There is NO cap on what it can spend on its model."
    sandbox = ", its cloud sandbox" if plan.stack.is_cloud else ""
    yield f"No cap covers its server{sandbox}, or any other service that it has a key to."


def _who_is_told(plan: Plan, receivers: dict[str, str] | None) -> Iterator[str]:
    if not (alerts := plan.stack.alerts):
        yield "Nobody is told. A failure shows only when someone looks."
        return
    if alerts.notify:
        ways = f", through {' and '.join(dict.fromkeys(receivers.values()))}" if receivers else ""
        yield f"Its server checks it every minute, and tells whoever runs it within three minutes{ways}."
        yield "They are told again when it works, and when 80% of a cap is spent."
    if alerts.heartbeat:
        yield "While all is well, its server reports to an outside monitor, which notices if that stops."
    else:
        yield "If the whole server fails, nobody is told."


def answers_of(plan: Plan, receivers: dict[str, str] | None) -> dict[str, list[str]]:
    return {
        "What can it reach?": list(reach_of(plan)),
        "Which secrets can it see?": list(_secrets(plan)),
        "What can it cost?": list(_cost(plan)),
        "Who is told when it fails?": list(_who_is_told(plan, receivers)),
    }


def receivers_of(deployed: DeployedStack) -> dict[str, str]:
    """Asks the host which service each receiver of alerts is, by the name of its secret."""
    site, alerts = deployed.hermes.site, deployed.plan.stack.alerts
    if not (alerts and alerts.receivers):
        return {}
    with answer_of(site.host):
        services = site.call(sending.described, site.policy)["services"]
        return {name: printable(str(services.get(name, "an unusable address"))) for name in alerts.receivers}


def _receivers_if_known(deployed: DeployedStack) -> dict[str, str] | None:
    with suppress(StackError):
        return receivers_of(deployed)
    return None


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
    answers = answers_of(plan, _receivers_if_known(deployed)) if plan else {}
    return Overview(health, answers, turns, tokens, bool(plan and plan.stack.backup))
