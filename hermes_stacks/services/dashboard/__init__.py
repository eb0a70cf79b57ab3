"""Hermes's dashboard. systemd holds its socket file, and starts it behind Hermes's wall on a request."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD, Service, dashboard_socket, dashboard_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.services.site import site_roles
from hermes_stacks.trees import Tree


class DashboardService(ServicePlanner):
    def problems(self, context: Context) -> Iterator[Problem]:
        stack = context.stack
        if not stack.dashboard:
            return
        if not stack.dedicated:
            yield Problem("dashboard", "needs an account of its own", "add `account: {mode: dedicated}`")
        if not stack.install:
            yield Problem("dashboard", "needs a known Hermes to run", "add `install`")
        if DASHBOARD_PASSWORD in (*context.secret_variables.values(), *stack.agent.file_secrets):
            yield Problem(
                "dashboard", f"commands would be given {DASHBOARD_PASSWORD}", "give them another secret"
            )
        for missing in context.missing_secret("dashboard", DASHBOARD_PASSWORD):
            yield Problem(missing.key, missing.message, f"hermes-stacks secret generate {context.name}")

    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (dashboard := context.stack.dashboard):
            return None
        policy = context.layout.policy
        socket, unit = dashboard_unit(policy, "socket"), dashboard_unit(policy, "service")
        variables = {
            "account": context.layout.account,
            "policy": policy,
            "name": unit.removesuffix(".service"),
            "socket": dashboard_socket(policy),
            "group": "caddy" if dashboard.domain else "root",
        }
        service = Service(
            "dashboard", socket, "its dashboard", "nobody can open it", logs=[unit], pauses=True
        )
        return ServicePlan(service, [*site_roles(context), Role("hermes_dashboard", variables)])


SERVICE = DashboardService()
