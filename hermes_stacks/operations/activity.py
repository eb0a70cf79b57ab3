"""What a stack's agent did in a span of time."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.broker.ledger import KEPT_DAYS
from hermes_stacks.host_agent.observe import connections, timeline
from hermes_stacks.host_agent.protocol import BROKER, PROXY, Event
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.plan.planner import Plan


class _Day(BaseModel, defer_build=True):
    day: Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d$")]
    cost: FiniteFloat
    unpriced: FiniteFloat


class _Answer(BaseModel, defer_build=True):
    events: list[Event]
    spending: list[_Day] = []
    gaps: list[str]


@dataclass(frozen=True)
class Activity:
    stack: str
    since: datetime
    until: datetime
    events: list[Event]
    """The oldest first."""
    spending: dict[str, float] | None
    """In US dollars, for each whole day of the span. None for a stack whose model is not metered."""
    caps: dict[str, float]
    notes: list[str]
    """What the record leaves out, and how long it is kept."""


def _is_metered(plan: Plan) -> bool:
    return plan.has_service(BROKER) and any(route.is_model for route in plan.context.brokerage.routes)


def _notes(plan: Plan) -> list[str]:
    notes = ["Messages, tool calls, jobs, memory and skills are from Hermes's records, which it can change."]
    if plan.has_service(BROKER):
        notes.append(
            f"The broker's records are out of the agent's reach. It keeps calls for {KEPT_DAYS} days, and "
            "each day's total for good."
        )
    if not _is_metered(plan):
        notes.append("The model is not called through a broker, so its calls and costs are not listed.")
    if plan.has_service(PROXY):
        notes.append("The proxy's records are out of its reach, and last as long as the host's journal.")
    if not plan.stack.account.egress:
        notes.append("This stack has no allowlist, so connections that bypass a proxy are not listed.")
    return notes


def activity_of(deployed: DeployedStack, since: datetime) -> Activity:
    near, plan, now = deployed.hermes, deployed.plan, datetime.now(UTC)
    if not near.claim:
        raise deployed.not_up(near)
    site, start, has_egress = near.site, since.timestamp(), bool(plan.stack.account.egress)
    found = [site.call(timeline.take, site.policy, near.claim["paths"]["home"], near.claim["account"], start)]
    for each in (each for each in deployed.deployments if each.claim.get("account")):
        found.append(
            each.site.call(connections.events_since, site.policy, each.claim["account"], has_egress, start)
        )
    with answer_of(site.host):
        answers = list(map(_Answer.model_validate, found))
    # Hermes's records may have any time, and the host's clock may be ahead.
    latest = (now + timedelta(1)).timestamp()
    events = (each._replace(time=min(latest, max(0, each.time))) for one in answers for each in one.events)
    costs, notes = {each.day: each.cost for each in answers[0].spending}, _notes(plan)
    if any(each.unpriced for each in answers[0].spending):
        notes.append("Some calls were to a model without a price, and count as nothing.")
    days = [
        str(now.date() - timedelta(back))
        for back in range(min((now.date() - since.date()).days, 365), -1, -1)
    ]
    budget = plan.stack.budget
    return Activity(
        deployed.name,
        since,
        now,
        sorted(events, key=lambda event: event.time),
        {day: round(costs.get(day, 0), 6) for day in days} if costs or _is_metered(plan) else None,
        budget.model_dump(exclude_none=True, exclude={"prices"}) if budget else {},
        [*(printable(gap) for answer in answers for gap in answer.gaps), *notes],
    )
