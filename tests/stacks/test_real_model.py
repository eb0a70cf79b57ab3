"""A stack whose model is a real one, on llama.cpp's server at the host's loopback."""

import json
import re
import shlex

import pytest

from tests.lab import start_host
from tests.lab.packages import HERMES_VENV
from tests.lab.real_model import SERVER, WEIGHTS, lent_model, lent_model_server
from tests.lab.wheels import provider_wheels
from tests.support import lab_values
from tests.support.agent import QUIET

pytestmark = [pytest.mark.lab, pytest.mark.tidy]

MODEL, PORT, KEY = "smollm2", 8080, "llama-SeCrEt-0123456789"
URL = f"http://127.0.0.1:{PORT}"
PRICES = {"input": 10, "cache_read": 1, "output": 100}
VALUES = {
    "schema": 2,
    "backend": "local",
    "model": {"provider": "custom", "name": MODEL, "base_url": f"{URL}/v1", "api_key": {"secret": "OWN_KEY"}},
    "budget": {"daily": 5, "prices": {MODEL: PRICES}},
    "agent": {"toolsets": []},
    "settings": QUIET,
}
TOO_SMALL = f"{MODEL} is served with a context of 8,192 tokens, and Hermes needs 64,000"
QUESTION = "What is the capital of France?"
# Prints the key that it has, and each answer with its tokens: new, from the cache, and made.
_SDK_CALLS = f"""
import json, os, anthropic, openai
key = os.environ["OWN_KEY"]
chat = openai.OpenAI(base_url="{URL}/v1", api_key=key, max_retries=0).chat.completions
messages = anthropic.Anthropic(base_url="{URL}", api_key=key, max_retries=0).messages

def asking(length):
    # Each call differs from the last in its counts, and shares its beginning.
    asked = [{{"role": "user", "content": "{QUESTION}" + " Say it." * (length - 8)}}]
    return {{"model": "{MODEL}", "messages": asked, "max_tokens": length, "temperature": 0}}

def of_chat(text, usage):
    cached = usage.prompt_tokens_details.cached_tokens
    return text, [usage.prompt_tokens - cached, cached, usage.completion_tokens]

def of_message(message):
    usage = message.usage
    return message.content[0].text, [usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens]

whole = chat.create(**asking(8))
*parts, last = chat.create(**asking(9), stream=True)  # the broker asks for the usage
said = "".join(part.choices[0].delta.content or "" for part in parts)
answers = [of_chat(whole.choices[0].message.content, whole.usage), of_chat(said, last.usage)]
answers.append(of_message(messages.create(**asking(10))))
with messages.stream(**asking(11)) as stream:
    answers.append(of_message(stream.get_final_message()))
print(json.dumps([key, answers]))
"""


@pytest.fixture(scope="module")
def host():
    lent = lent_model_server() | lent_model() | {"/mnt/lab/providers": provider_wheels()}
    with start_host(prepared=True, lend=lent) as host:
        host.run("echo 127.0.0.1 models.dev >> /etc/hosts")  # or Hermes waits for a lookup
        # Threads spin while they wait for each other, which is slow on a busy machine.
        options = f"--port {PORT} --alias {MODEL} --api-key {KEY} --metrics --parallel 1 --threads 1 --temp 0"
        host.at_boot(f"systemd-run --unit=llama {SERVER} --model {WEIGHTS} {options}")
        host.run(
            f"{HERMES_VENV}/bin/pip install -q --no-deps /mnt/lab/providers/{{anthropic,docstring}}*.whl"
        )
        host.at_boot(f"timeout 60 sh -c 'until curl -sf {URL}/health; do sleep 0.2; done'")
        yield host


@pytest.fixture(scope="module")
def stack(shared_project, host):
    """Its first `up` stated no context, and its second did."""
    stack = shared_project.stack("small", lab_values(host, **VALUES), {"OWN_KEY": KEY})
    stack.refusal = stack.up(expect=1)["error"]
    stack.change(settings={"model": {"context_length": 64_000, "max_tokens": 12}})
    stack.result = stack.up()
    return stack


def counted_by_the_server(host):
    """Returns the tokens that it has read, apart from cached ones, and those that it has made."""
    metrics = host.run(f"curl -sf -H 'Authorization: Bearer {KEY}' {URL}/metrics").stdout
    names = ("prompt_tokens", "tokens_predicted")
    return [int(re.search(rf"(?m)^llamacpp:{name}_total (\d+)$", metrics)[1]) for name in names]


def counted_by_the_broker(stack):
    """Returns each call's new, cached and made tokens, and checks its cost."""
    calls = []
    for event in stack.project.json("activity", stack.name)[stack.name]["events"]:
        if event["kind"] == "model":
            given, cached, made = map(int, re.findall(r" (?:in \()?(\d+) ", event["text"].replace(",", "")))
            calls.append([given - cached, cached, made])
            assert event["cost_usd"] == pytest.approx(cost_of(calls[-1]))
    return calls


def cost_of(tokens):
    return sum(count * price for count, price in zip(tokens, PRICES.values(), strict=True)) / 1e6


def test_up_names_the_model_whose_context_is_too_small(stack):
    assert TOO_SMALL in stack.refusal


def test_it_only_warns_once_the_stack_states_a_context(stack):
    result = stack.result
    assert [check for check in result["checks"] if check["status"] != "passed"] == []
    assert any(TOO_SMALL in warning for warning in result["notices"])


def call_with_the_sdks(stack, host):
    script = f"set -a; . $HERMES_HOME/.env; {HERMES_VENV}/bin/python -"
    entered = shlex.join([f"{stack.policy}/enter", "bash", "-c", script])
    return json.loads(host.run(entered, user=stack.account, stdin=_SDK_CALLS).stdout)


def test_each_call_is_counted_as_the_server_reports_it(stack, host):
    key, answers = call_with_the_sdks(stack, host)
    assert "SeCrEt" not in key
    directly = f"curl -s -o /dev/null -w '%{{http_code}}' -H 'Authorization: Bearer {key}' {URL}/props"
    assert host.run(directly).stdout == "401"

    texts, reported = zip(*answers, strict=True)
    assert all("Paris" in text for text in texts), texts
    assert all(map(all, reported[1:])), reported
    assert counted_by_the_broker(stack)[-4:] == list(reported)


def test_hermes_has_a_turn(stack, host):
    """Without tools, its prompt has about 640 tokens. Hermes may then start a call for the title."""
    before, earlier = counted_by_the_server(host), len(counted_by_the_broker(stack))
    assert "Paris" in stack.project.cli("chat", stack.name, "-q", QUESTION).stdout
    new, _, made = map(sum, zip(*counted_by_the_broker(stack)[earlier:], strict=True))
    assert new > 500
    assert [before[0] + new, before[1] + made] == counted_by_the_server(host)


def test_the_ledger_has_every_token_that_the_server_counted(stack, host):
    call_with_the_sdks(stack, host)
    rows = stack.project.json("usage", stack.name, "--since", "yesterday")[stack.name]["usage"]
    assert {(row["source"], row["model"]) for row in rows} == {("ledger", MODEL)}
    new, _, made = totals = [sum(row[f"{kind}_tokens"] for row in rows) for kind in PRICES]
    assert [new, made] == counted_by_the_server(host)
    assert sum(row["estimated_cost_usd"] for row in rows) == pytest.approx(cost_of(totals), abs=1e-6)
