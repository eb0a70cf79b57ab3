"""`alerts`: a service that watches the stack from its host. Its code is in host_agent/alerts."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.locks import apprise_name
from hermes_stacks.host_agent.alerts import record, settings
from hermes_stacks.host_agent.protocol import ALERTS, Service, alerts_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.services.expected import expected_of
from hermes_stacks.spec.alerts import Alerts
from hermes_stacks.spec.variables import secrets_in
from hermes_stacks.trees import Tree


def _secrets(alerts: Alerts) -> list[str]:
    return list(dict.fromkeys([*alerts.receivers, *([alerts.heartbeat.secret] if alerts.heartbeat else [])]))


class AlertsService(ServicePlanner):
    def problems(self, context: Context) -> Iterator[Problem]:
        if not (alerts := context.stack.alerts):
            return
        shared = secrets_in([value for key, value in context.stack if key not in ("alerts", "secrets")])
        for name in _secrets(alerts):
            yield from context.missing_secret("alerts", name)
            if name in shared:
                message = f"{name} is given to the agent too, which could then forge alerts"
                yield Problem("alerts", message, "give the alerts a secret of their own")

    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (alerts := context.stack.alerts):
            return None
        policy, prefix = context.layout.policy, f"{context.layout.software}/apprise/{apprise_name()}"
        unit, heartbeat = alerts_unit(policy), alerts.heartbeat.secret if alerts.heartbeat else ""
        variables = {
            "unit": unit,
            "script": f"{policy}/{settings.SCRIPT}",
            "prefix": prefix,
            "sender": settings.SENDER,
            "records": list(map(str, record.places(policy))),
        }
        told = settings.Settings(alerts.receivers, heartbeat, prefix, expected_of(context.stack)._asdict())
        files: dict[str, Tree] = {
            settings.SCRIPT: {"script": "host_agent.alerts.watch"},
            settings.FILE: {"data": told._asdict()},
            settings.SECRETS: {"secrets": _secrets(alerts)},
        }
        # It reads the other files anew for each look.
        service = Service(
            ALERTS, unit, "the alerts' service", "nobody may be told", logs=[unit], files=[settings.SCRIPT]
        )
        return ServicePlan(service, [Role("hermes_alerts", variables)], files)


SERVICE = AlertsService()
