"""What a stack does not protect against, so that nobody reads more into a proof than it shows."""

from collections.abc import Iterable, Iterator

from hermes_stacks.backends.base import Context, Sandbox
from hermes_stacks.hermes.routes import why_no_broker
from hermes_stacks.plan import network, wall
from hermes_stacks.trees import lookup


def _held_by_hermes(context: Context, secrets: Iterable[str]) -> Iterator[str]:
    """Names each secret and each login that Hermes holds itself, with the reason."""
    brokerage, by_reason = context.brokerage, dict[str, list[str]]()
    obstacles = {name: use.obstacle for use in brokerage.uses for name in use.secrets}
    otherwise = why_no_broker(context.stack) or "the broker knows no host for them"
    for name in sorted({*secrets} - {*brokerage.secrets}):
        by_reason.setdefault(obstacles.get(name, otherwise), []).append(name)
    for reason, names in by_reason.items():
        yield f"Hermes holds these secrets itself, because {reason}: {', '.join(names)}."
    for use in (use for use in brokerage.uses if use.is_model and not use.secrets and use.obstacle):
        if not why_no_broker(context.stack):
            yield f"Hermes holds any login of `{use.key}` itself, because {use.obstacle}."
    if brokerage.secrets:
        held = ", ".join(brokerage.secrets)
        yield f"The agent cannot read these keys, but can use them at their hosts: {held}."


def exposures(context: Context, sandbox: Sandbox, secrets: Iterable[str]) -> Iterator[str]:
    """Lists what the stack does not protect. `secrets` are those that .env has a variable for."""
    stack = context.stack
    yield from sandbox.exposures
    if not context.hermes.is_known:
        yield (
            f"hermes-stacks has not been tested with Hermes {context.hermes.series}. "
            "The checks say nothing of what is new in it."
        )
    yield from network.exposures(context, sandbox)
    yield from _held_by_hermes(context, secrets)
    if given := sorted(
        k for k, name in context.secret_variables.items() if name not in context.brokerage.secrets
    ):
        yield f"Commands are given these secrets: {', '.join(given)}."
    if files := sorted(stack.agent.credential_files):
        yield f"Commands can read these credential files: {', '.join(files)}."
    if "isolated" in sandbox.guarantees and lookup(stack.settings, ("gateway", "strict")) is False:
        yield "With `gateway.strict` off, the agent can send most of the files that Hermes can read."
    if stack.approvals.mode == "off":
        yield "Approvals are off: dangerous commands run without asking."
    elif sandbox.skips_approvals:
        yield "Hermes asks for no approval on this backend, whatever the command."
    if (
        stack.approvals.deny
        and sandbox.skips_approvals
        and not context.hermes.has("deny_rules_in_containers")
    ):
        yield f"Hermes {context.hermes.version} ignores the deny rules on this backend."
    for name, platform in stack.gateway.platforms.items() if stack.gateway else ():
        if platform.public:
            yield f"Anyone on {name} can talk to the agent."
    for name, listener in stack.listeners.items():
        if listener.domain:
            yield f"Anyone can call gateway.{name} at https://{listener.domain}. Only its secret guards it."
    if domain := stack.domains.get("dashboard.domain"):
        yield f"Anyone can try to log in at https://{domain}. Its password alone guards every conversation."
    if stack.agent.git and (servers := {**stack.agent.git.https, **stack.agent.git.ssh}):
        yield f"The agent can do all that its git logins allow, a forced push too, at: {', '.join(servers)}."
    if stack.approvals.cron == "approve":
        yield "Scheduled jobs run dangerous commands without asking."
    if stack.dedicated and stack.workspace.path:
        yield "Only its own mode closes the workspace to other accounts, and a command can change that mode."
    yield from wall.exposures(context, sandbox)
