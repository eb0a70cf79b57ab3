"""What a stack's health is judged against, by `status` and by the host's alerts."""

import re

from hermes_stacks.host_agent.observe.health import Expected
from hermes_stacks.services import broker, proxy
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.stack import Stack


def _token_of(platform: str) -> str:
    secrets = NEEDS[platform].secrets.split()
    return next(
        (each for each in secrets if re.search("TOKEN|PASSWORD|SECRET|KEY", each)), "".join(secrets[:1])
    )


def expected_of(stack: Stack) -> Expected:
    gateway = stack.gateway
    names = zip(gateway.names, gateway.hermes_names, strict=True) if gateway else ()
    return Expected(
        has_gateway=bool(gateway),
        platforms={ours: [theirs, _token_of(ours)] for ours, theirs in names},
        servers=list(stack.agent.mcp),
        ways_to_model=[proxy.TITLE, broker.TITLE],
        workspace_is_writable=stack.workspace.writable,
        disk_is_capped=bool(stack.account.limits.disk),
        memory_mib=stack.account.limits.memory or 0,
        hours_between_backups=stack.backup.hours_apart if stack.backup else 0,
    )
