"""The model's endpoint, as Hermes reaches it."""

import json

import pytest

from hermes_stacks.host_agent.observe.model_probe import what_fails
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import RecordProperty, check, expect
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import MISSING, lookup

# Others log in or speak in ways of their own, so their refusal of our request says nothing of Hermes's.
_PLAIN_PROVIDERS = ("openrouter", "anthropic", "openai-api", "custom", "deepseek", "xai", "nvidia")
_SMALLEST_CONTEXT = 64_000  # tokens. With fewer, Hermes refuses to start a turn.


@check(
    "model.key",
    "The model's endpoint accepts the key, and does not report too small a context.",
    "set a new key with `hermes-stacks secret set`, add credit, or correct `model` or the network; run `up`",
    when=lambda plan: plan.model,
)
def endpoint_accepts_the_key(
    hermes: HermesTools, subject: Subject, plan: Plan, record_property: RecordProperty
) -> None:
    answer = hermes.ask_model()
    provider = plan.stack.model.provider if plan.stack.model else answer.get("provider", "custom")
    own = {key: value for key, value in plan.config.items() if key != "mcp_servers"}
    is_plain = provider in _PLAIN_PROVIDERS and "headers" not in json.dumps(own)
    if "endpoint" in answer and (is_plain or answer["verdict"] == "accepted"):
        record_property("model_endpoint", answer["endpoint"])
    if (context := answer.get("context")) and context < _SMALLEST_CONTEXT:
        small = (
            f"{plan.model} is served with a context of {context:,} tokens, and Hermes needs "
            f"{_SMALLEST_CONTEXT:,}. Start the server with more, as with llama.cpp's --ctx-size"
        )
        # Whoever overrides what Hermes finds has chosen to try it.
        expect(lookup(plan.config, ("model", "context_length")) is not MISSING, small)
        record_property("warning", f"{small}.")
    if answer["verdict"] == "accepted":
        return
    if answer["verdict"] == "budget":
        record_property("warning", "The budget is used up, so the agent answers nobody. Raise `budget`.")
        pytest.skip("the budget is used up")
    finding = what_fails(answer)
    expect(not is_plain or answer["verdict"] in ("unknown", "invalid"), finding)
    proven = subject.observed.generation.checks if subject.observed.generation else []
    has_worked = any(each["id"] == "model.key" and each["status"] == "passed" for each in proven)
    expect(subject.request.candidate or not (is_plain and has_worked), f"it no longer works: {finding}")
    # An outage at the provider must not take an update back.
    record_property(
        "warning", f"The model {plan.model} is NOT known to work: {finding}. Check `model`, and the network."
    )
    pytest.skip(finding)
