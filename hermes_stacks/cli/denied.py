"""What a stack's firewall and proxy turned away."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import Json, StackName
from hermes_stacks.cli.selection import deployed_stack
from hermes_stacks.errors import UsageError
from hermes_stacks.host_agent.observe import connections
from hermes_stacks.plan.egress import proxied_hosts
from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.proxy import is_address
from hermes_stacks.spec.registries import REGISTRIES, hosts_of
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree


def _line_for(stack: Stack, row: Tree) -> str | None:
    """Returns the line of a stack file that would allow a denied connection, if one would."""
    host, reason, egress = str(row["host"]).lower(), row["reason"], stack.account.egress

    def listing(present: Sequence[object], more: object) -> str:
        return ", ".join(json.dumps(each) if "*" in str(each) else str(each) for each in (*present, more))

    if reason == connections.UNLISTED and egress and HOST_NAME.fullmatch(host):
        if any(fnmatchcase(host, each) for each in proxied_hosts(stack)):
            return None
        for name in (name for name in REGISTRIES if any(fnmatchcase(host, each) for each in hosts_of(name))):
            return f"hermes:account: {{egress: {{packages: [{listing(egress.packages, name)}]}}}}"
        return f"hermes:account: {{egress: {{allow: [{listing(egress.allow, host)}]}}}}"
    if reason == connections.HOST_PORT and row["port"] not in stack.account.host_ports:
        return f"hermes:account: {{host_ports: [{listing(stack.account.host_ports, int(row['port']))}]}}"
    # Never a link-local address, where clouds serve their machine's credentials.
    is_ipv4 = is_address(host) and ":" not in host and not host.startswith("169.254.")
    if reason == connections.PRIVATE and is_ipv4 and host not in stack.private_networks:
        return f"hermes:private_networks: [{listing(stack.private_networks, host)}]"
    return None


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
    rows = [row | {"allow_with": _line_for(deployed.context.stack, row)} for row in rows]
    if as_json:
        terminal.print_json([{"stack": stack, "denied": rows}])
    elif rows:
        columns = ["host", "port", "reason", "count", "last"]
        columns += ["account"] if deployed.plan.sandbox.target else []
        terminal.print_table(
            [column.capitalize() for column in columns], ([str(row[key]) for key in columns] for row in rows)
        )
        lines = {f"{row['allow_with']}  # for {row['host']}" for row in rows if row["allow_with"]}
        if lines:
            print("\nThe agent or Hermes chose these. If you trust one, merge its line into the stack file:")
            print(*(terminal.plain(f"  {line}") for line in sorted(lines)), sep="\n")
    else:
        print(f"Nothing that {stack} tried was denied.")
