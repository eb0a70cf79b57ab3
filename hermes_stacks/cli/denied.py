"""What a client's egress allowlist turned away."""

import json
from datetime import UTC, datetime

from hermes_stacks.cli import terminal
from hermes_stacks.cli.options import Json, StackName
from hermes_stacks.cli.sudo import ask_for_sudo
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import claims, denials
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.project import Project


def denied(stack: StackName, as_json: Json = False) -> None:
    """Show what the stack's account tried to reach and was denied."""
    project = Project.find()
    plan = make_plan(project.load(stack, sources=False).context)
    if not (plan.stack.account.egress or plan.stack.account.isolated):
        raise UsageError(
            f"{stack} has neither `account.egress` nor `account.isolated`, so nothing is denied."
        )
    ask_for_sudo([plan.context])
    target, rows = plan.sandbox.target, []
    for host, layout in plan.hosts:
        site = Site.of(host, layout, f"{project.name}/{stack}")
        if not (record := site.call(claims.record_of, site.policy, site.owner)) or not record["active"]:
            raise StackError(f"{stack} is not up on {host}. Run `hermes-stacks up {stack}` first.")
        for row in site.call(denials.denials, record["account"]):
            last = datetime.fromtimestamp(row["last"], UTC).isoformat()
            rows.append(row | {"last": last, "account": record["account"]})
    if as_json:
        print(json.dumps({"stacks": [{"stack": stack, "denied": rows}]}, indent=2))
    elif rows:
        columns = ["host", "port", "reason", "count", "last", *(["account"] if target else [])]
        terminal.print_table(
            [column.capitalize() for column in columns], ([str(row[key]) for key in columns] for row in rows)
        )
    else:
        print(f"Nothing that {stack} tried was denied.")
