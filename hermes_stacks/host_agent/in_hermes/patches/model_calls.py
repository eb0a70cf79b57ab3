"""Patches that bound the model calls of one message, at the policy's `model_calls`.

Hermes counts each turn and each subagent apart, and starts a new turn whenever background work ends.
"""

from __future__ import annotations

import collections
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_REMEMBERED = 1000
_WAKE_UPS: collections.deque[str] = collections.deque(maxlen=_REMEMBERED)  # how their texts begin
_CALLS_BY_SESSION: collections.OrderedDict[str, Iterator[int]] = collections.OrderedDict()


@patch(
    "model_calls",
    "gateway.run_notifications:GatewayNotificationsMixin._inject_watch_notification"
    "|gateway.run:GatewayRunner._inject_watch_notification",
    required=True,
)
def _wake_up(policy: Policy, original: Any, runner: Any, synth_text: str, *more: Any, **named: Any) -> Any:
    """Records the text with which background work wakes the agent.

    By the time that it starts a turn, only its text tells it from a person's message.
    """
    _WAKE_UPS.append(synth_text.strip()[:100])
    return original(runner, synth_text, *more, **named)


@patch("model_calls", "tools.delegate_tool:_build_child_agent", required=True)
def _subagent_calls(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    parent = inspect.signature(original).bind(*given, **named).arguments["parent_agent"]
    child = original(*given, **named)
    child.stack_inherited_calls = getattr(parent, "stack_calls", None)
    return child


@patch("model_calls", "agent.turn_context:build_turn_context", required=True)
def _turn_calls(
    policy: Policy, original: Any, agent: Any, user_message: Any, *more: Any, **named: Any
) -> Any:
    turn = original(agent, user_message, *more, **named)
    is_wake_up = isinstance(user_message, str) and any(text and text in user_message for text in [*_WAKE_UPS])
    earlier = _CALLS_BY_SESSION.get(agent.session_id) if is_wake_up else None
    calls = agent.stack_calls = getattr(agent, "stack_inherited_calls", None) or earlier or itertools.count(1)
    is_review = getattr(agent, "_memory_write_origin", "") == "background_review"
    budget, consume = agent.iteration_budget, agent.iteration_budget.consume

    def consume_of_both() -> bool:
        if not is_review:  # which runs under the conversation's id
            _CALLS_BY_SESSION[agent.session_id] = calls  # each time, since compression may change the id
        if len(_CALLS_BY_SESSION) > _REMEMBERED:
            _CALLS_BY_SESSION.popitem(last=False)
        if next(calls) > policy["model_calls"]:
            budget.max_total = budget.used  # so Hermes asks for a summary, with no tools, and ends the turn
        return bool(consume())

    budget.consume = consume_of_both
    return turn
