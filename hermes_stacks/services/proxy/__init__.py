"""The Squid behind `account.egress` and before the broker. The firewall's role sets it up."""

from hermes_stacks.backends.base import Context, Sandbox
from hermes_stacks.host_agent.protocol import PROXY, Service, proxy_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.trees import Tree

TITLE = "its proxy"


class ProxyService(ServicePlanner):
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        is_needed = context.stack.account.egress or context.brokerage.routes
        if not (is_needed and (account := context.layout.account)):
            return None
        # Its journal has every connection, which `denied` and `activity` sum up better than `logs` would.
        return ServicePlan(Service(PROXY, proxy_unit(account), TITLE, "it reaches no site"))


SERVICE = ProxyService()
