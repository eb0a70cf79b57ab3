"""The broker, which holds the stack's keys and its budget. Its code is in host_agent/broker."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.locks import broker_name
from hermes_stacks.host_agent.broker import records
from hermes_stacks.host_agent.protocol import BROKER, Service, broker_unit, firewall_unit, proxy_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.services.broker.refusals import budget_problems, key_problems
from hermes_stacks.trees import Tree

TITLE = "its broker"


class BrokerService(ServicePlanner):
    def problems(self, context: Context) -> Iterator[Problem]:
        yield from key_problems(context)
        yield from budget_problems(context)

    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        layout, brokerage, budget = context.layout, context.brokerage, context.stack.budget
        if not (brokerage.routes and layout.account):
            return None
        unit, routes = broker_unit(layout.policy), [route._asdict() for route in brokerage.routes]
        variables = {
            "account": layout.account,
            "policy": layout.policy,
            "prefix": f"{layout.software}/broker/{broker_name()}",
            "unit": unit,
            "firewall_unit": firewall_unit(layout.account),
            "proxy_unit": proxy_unit(layout.account),
            "run_folder": records.run_folder(layout.policy),
            "state_folder": records.state_folder(layout.policy),
            "routes": routes,
        }
        files: dict[str, Tree] = {
            records.SCRIPT: {"script": "host_agent.broker.hand_over"},
            records.ROUTES: {"data": {"account": layout.account, "routes": routes}},
            records.BUDGET: {"data": budget.model_dump(exclude_none=True) if budget else {}},
            records.SECRETS: {"secrets": brokerage.secrets, "stand_ins": True},
            records.SALT: {"secrets": []},  # which hosts/home_files.py fills, once
        }
        service = Service(
            BROKER,
            unit,
            TITLE,
            "no key can be used",
            logs=[unit],
            files=[records.SCRIPT, records.ROUTES],
            reloads=[records.BUDGET, records.SECRETS, records.SALT],
        )
        return ServicePlan(service, [Role("hermes_broker", variables)], files)


SERVICE = BrokerService()
