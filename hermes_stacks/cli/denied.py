"""What a client's egress allowlist turned away."""

from hermes_stacks.cli.options import StackName
from hermes_stacks.errors import UsageError


def denied(stack: StackName) -> None:
    """Show what the stack's account tried to reach and was denied."""
    raise UsageError(f"{stack} has no `account.egress`.")
