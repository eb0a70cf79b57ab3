"""The model's endpoint, as Hermes reaches it."""

import json
from collections.abc import Callable

import pytest

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, expect
from hermes_stacks.proof.hermes_tools import HermesTools

# Others log in or speak in ways of their own, so their refusal of our request says nothing of Hermes's.
_PLAIN_PROVIDERS = ("openrouter", "anthropic", "openai-api", "custom", "deepseek", "xai", "nvidia")
_FAULTS = {
    "no client": "Hermes has lost the library with which it asks a model",
    "bad key": "the endpoint refuses the key",
    "bad model": "the endpoint does not know the model",
    "bad address": "there is no such model at that address",
}


@check(
    "model.key",
    "The model's endpoint accepts the key.",
    "set a new key with `hermes-stacks secret set`, or correct `model`; then run `up`",
    when=lambda plan: plan.stack.model,
)
def endpoint_accepts_the_key(
    hermes: HermesTools, plan: Plan, record_property: Callable[[str, object], None]
) -> None:
    model = plan.stack.model
    assert model
    answer = hermes.ask_model(model.name)
    if answer["verdict"] == "accepted":
        return
    fault = _FAULTS.get(answer["verdict"])
    finding = f"{fault or 'the endpoint gave no usable answer'} ({answer['reason']})"
    is_plain = model.provider in _PLAIN_PROVIDERS and "headers" not in json.dumps(plan.config)
    expect(not (fault and is_plain), finding)
    # An outage at the provider must not take an update back.
    record_property(
        "warning", f"The model {model.name} is NOT known to work: {finding}. Check `model`, and the network."
    )
    pytest.skip(finding)
