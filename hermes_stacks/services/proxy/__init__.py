"""The Squid behind `account.egress`. The firewall's role sets it up, since the rules lead to it."""

from hermes_stacks.backends.base import Context, Sandbox
from hermes_stacks.host_agent.protocol import PROXY, Service, proxy_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.trees import Tree

TITLE = "its proxy"


class ProxyService(ServicePlanner):
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (context.stack.account.egress and (account := context.layout.account)):
            return None
        # Its journal has every refused name, which `denied` sums up better than `logs` would.
        return ServicePlan(Service(PROXY, proxy_unit(account), TITLE, "it reaches no site"))


SERVICE = ProxyService()
