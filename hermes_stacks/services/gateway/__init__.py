"""Hermes's gateway as a hardened unit, with its site in Caddy."""

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.host_agent.protocol import GATEWAY, Service, gateway_unit
from hermes_stacks.host_agent.update.seals import PLUGINS, SEALED
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.services.site import site_roles
from hermes_stacks.trees import Tree, lookup

_HARDENING = {
    "NoNewPrivileges": "yes",
    "CapabilityBoundingSet": "",
    "ProtectSystem": "strict",
    "ProtectHome": "tmpfs",
    "PrivateTmp": "yes",
    "ProtectProc": "invisible",
    "RestrictRealtime": "yes",
    "LockPersonality": "yes",
    "ProtectKernelModules": "yes",
}
# bwrap cannot build Hermes's wall under these. It needs namespaces and openat2, and the kernel lets it mount
# /proc only where no part of that is covered.
_WITHOUT_A_WALL = dict.fromkeys(
    (
        "RestrictNamespaces",
        "RestrictSUIDSGID",
        "ProtectKernelTunables",
        "ProtectKernelLogs",
        "ProtectHostname",
    ),
    "yes",
)


def hardening(sandbox: Sandbox) -> dict[str, str]:
    if "*" in sandbox.unit_cannot_have:
        return {}
    return _HARDENING | ({} if "isolated" in sandbox.guarantees else _WITHOUT_A_WALL)


def _roles(context: Context, sandbox: Sandbox, config: Tree) -> list[Role]:
    layout = context.layout
    shown = context.stack.shown_paths.values()
    writable = [layout.home, layout.data, *(path for path, is_writable in shown if is_writable)]
    writable += [layout.workspace] if "host-workspace" in sandbox.guarantees else []
    watchdog = lookup(config, ("gateway", "systemd_watchdog_seconds"))
    variables = {
        "name": context.name,
        "account": layout.account,
        "policy": layout.policy,
        "writable": writable,
        "readable": [path for path, is_writable in shown if not is_writable and path not in writable],
        "hardening": hardening(sandbox),
        "read_only": [f"{layout.home}/{name}" for name in (*SEALED, PLUGINS)],
        "watchdog_seconds": watchdog if isinstance(watchdog, int) and watchdog is not True else 0,
    }
    # With a dashboard, that brings the site, ahead of its own role.
    return [Role("hermes_gateway", variables), *([] if context.stack.dashboard else site_roles(context))]


class GatewayService(ServicePlanner):
    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not context.stack.gateway:
            return None
        unit = gateway_unit(context.layout.policy)
        service = Service(GATEWAY, unit, "the gateway", "it answers nobody", logs=[unit], pauses=True)
        return ServicePlan(service, _roles(context, sandbox, config))


SERVICE = GatewayService()
