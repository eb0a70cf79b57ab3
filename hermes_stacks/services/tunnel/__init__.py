"""The SSH connection through which the proxy of an SSH target reaches the broker on Hermes's host."""

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.backends.ssh import ALIAS, keys_folder
from hermes_stacks.host_agent.protocol import Service
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.spec.proxy import PROXY_ADDRESS, PROXY_PORT, tunnel_end
from hermes_stacks.trees import Tree


class TunnelService(ServicePlanner):
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (sandbox.target and context.brokerage.for_commands):
            return None
        unit, (address, port) = f"hermes-stacks.tunnel.{context.name}.service", tunnel_end(context.name)
        variables = {
            "account": context.layout.account,
            "unit": unit,
            "config": f"{keys_folder(context)}/config",
            "alias": ALIAS,
            "forward": f"{address}:{port}:{PROXY_ADDRESS}:{PROXY_PORT}",
        }
        # With a policy file, it is started once the target's roles have run too.
        service = Service("tunnel", unit, "its tunnel", "commands can use no key", [unit], files=["ssh.json"])
        return ServicePlan(service, [Role("hermes_tunnel", variables)])


SERVICE = TunnelService()
