"""What holds for every service."""

from hermes_stacks.host_agent.protocol import GATEWAY
from hermes_stacks.proof.catalogue import check, expect_none
from hermes_stacks.proof.subject import Subject


@check(
    "services.running",
    "The stack's other services run, such as its proxy and the backups' timer.",
    when=lambda plan: any(service.name != GATEWAY for service in plan.services),
    stage="verify",
)
def services_run(subject: Subject) -> None:
    expect_none(subject.findings("services"))
