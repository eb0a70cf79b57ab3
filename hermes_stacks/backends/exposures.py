"""What a stack does not protect against, so that nobody reads more into a proof than it shows."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Sandbox


def exposures(context: Context, sandbox: Sandbox) -> Iterator[str]:
    stack = context.stack
    yield from sandbox.exposures
    if stack.network == "open":
        yield "The network is open: commands can send what they read to whatever they can reach."
    if secrets := sorted(context.secret_variables):
        yield f"Commands are given these secrets: {', '.join(secrets)}."
    if stack.approvals.mode == "off":
        yield "Approvals are off: dangerous commands run without asking."
    if stack.approvals.cron == "approve":
        yield "Scheduled jobs run dangerous commands without asking."
    if not stack.dedicated:
        yield "Hermes runs as you: its own process can reach all that you can, and can change its settings."
    yield "Scheduled scripts, hooks, plugins and MCP servers run beside Hermes, outside any sandbox."
