"""What a stack's firewall and proxy turned away."""

import json
from datetime import UTC, datetime

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import Json, StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.observe import connections


def denied(stack: StackName, as_json: Json = False) -> None:
    """Show what the stack's account tried to reach and was denied."""
    deployed = deployed_stack(stack)
    has_proxy, rows = bool(deployed.context.stack.account.egress), []
    if not (deployed.context.stack.dedicated or deployed.plan.sandbox.target):
        raise UsageError(f"{stack} runs in your own account, where refused connections are not recorded.")
    for deployment in (each for each in deployed.deployments if each.site.account):
        if not deployment.is_up:
            raise deployed.not_up(deployment)
        for row in deployment.site.call(connections.denials, deployment.claim["account"], has_proxy):
            last = datetime.fromtimestamp(row["last"], UTC).isoformat()
            rows.append(row | {"last": last, "account": deployment.claim["account"]})
    if as_json:
        print(json.dumps({"stacks": [{"stack": stack, "denied": rows}]}, indent=2))
    elif rows:
        columns = [
            "host",
            "port",
            "reason",
            "count",
            "last",
            *(["account"] if deployed.plan.sandbox.target else []),
        ]
        terminal.print_table(
            [column.capitalize() for column in columns], ([str(row[key]) for key in columns] for row in rows)
        )
    else:
        print(f"Nothing that {stack} tried was denied.")
