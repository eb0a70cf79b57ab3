"""The checks that an update runs only once the new generation is in use, and the stacks that get each.

They are listed apart from the catalogue, which is slow to load, since every update asks whether it has any.
"""

from collections.abc import Callable

from hermes_stacks.plan import agent
from hermes_stacks.plan.planner import Plan

AFTER_THE_SWITCH: dict[str, Callable[[Plan], bool]] = {
    "agent.contents": lambda plan: agent.has_contents(plan.stack),
    "dashboard.login": lambda plan: plan.stack.dashboard is not None,
    "gateway.https": lambda plan: any(listener.domain for listener in plan.stack.listeners.values()),
}
