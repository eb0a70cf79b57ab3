"""The command that says where a stack's alerts go, and tests them."""

from typing import Annotated

import typer
from pydantic import TypeAdapter

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, Progress, finish, run_all
from hermes_stacks.cli.options import All, Json, Parallel, StackNames
from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import UsageError, printable
from hermes_stacks.host_agent.alerts import sending
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.overview import receivers_of


def _tested(deployed: DeployedStack) -> dict[str, str]:
    site = deployed.hermes.site
    with answer_of(site.host):
        return TypeAdapter(dict[str, str]).validate_python(
            site.call(sending.send_test, site.policy, deployed.name)
        )


def alerts(
    stacks: StackNames = None,
    everything: All = False,
    test: Annotated[bool, typer.Option("--test", help="Send one alert from the host.")] = False,
    as_json: Json = False,
    parallel: Parallel = 4,
) -> None:
    """Show where the host sends a stack's alerts, or have it send one."""
    selection = Selection(stacks, everything, sources=False)
    selection.ask_for_sudo()

    def job(name: str, progress: Progress) -> Outcome:
        deployed = DeployedStack(selection.project, selection.file(name).context)
        deployed.require_up()
        if not (stated := deployed.plan.stack.alerts):
            raise UsageError(f"{name} has no alerts. Add `alerts` to its stack file, and run `up`.")
        services = receivers_of(deployed) | (
            {stated.heartbeat.secret: "heartbeat"} if stated.heartbeat else {}
        )
        failures = _tested(deployed) if test else {}
        receivers = [
            {"secret": secret, "service": service, "failure": printable(failures.get(secret, ""))}
            for secret, service in services.items()
        ]
        error = "\n".join(f"{each['secret']}: {each['failure']}" for each in receivers if each["failure"])
        return Outcome(name, "failed" if error else "ok", error=error, details={"receivers": receivers})

    def show(outcome: Outcome) -> None:
        def result(failure: str) -> str:
            return "" if not test else "failed" if failure else "sent"

        rows = outcome.details["receivers"]
        terminal.print_table(
            [""] * 4,
            ([outcome.stack, each["secret"], each["service"], result(each["failure"])] for each in rows),
        )

    finish(run_all(selection.names, job, parallel, quietly=True), as_json, show)
