"""The ssh-agent of `agent.git.ssh`. In your own account there is no unit, and the launcher starts it."""

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.host_agent.launcher.ssh_agent import POLICY, SCRIPT, SECRETS
from hermes_stacks.host_agent.protocol import Service
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.trees import Tree


class GitService(ServicePlanner):
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (context.has_ssh_agent and (layout := context.layout).account):
            return None
        unit = f"hermes-stacks.git.{context.name}.service"
        variables = {"account": layout.account, "policy": layout.policy, "tmp": layout.tmp, "unit": unit}
        loss = "git cannot log in over SSH"
        service = Service("git", unit, "its ssh-agent", loss, [unit], [SCRIPT, POLICY], reloads=[SECRETS])
        return ServicePlan(service, [Role("hermes_ssh_agent", variables)])


SERVICE = GitService()
