"""Alerts."""

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.alerts import record, sending
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.hosts.answers import findings_in
from hermes_stacks.proof.catalogue import check, expect_none
from hermes_stacks.proof.subject import Subject


@check(
    "alerts.receivers",
    "Apprise runs on the host, and knows how to send to each receiver of alerts.",
    "set another URL with `hermes-stacks secret set`, and run `up`",
    when=lambda plan: plan.stack.alerts,
)
def receivers_are_known(subject: Subject) -> None:
    found = subject.site.call(sending.described, subject.site.policy)
    expect_none([printable(f"{name} cannot be used: {reason}") for name, reason in found["faults"].items()])


@check(
    "alerts.watching",
    "The host keeps looking at the agent, and has sent every alert.",
    "run `hermes-stacks status STACK`, which names the fix",
    when=lambda plan: plan.stack.alerts,
    stage="verify",
)
def host_is_watching(subject: Subject) -> None:
    found = findings_in(subject.site.call(record.findings, subject.site.policy))
    expect_none([printable(sentence(each)) for each in found])
