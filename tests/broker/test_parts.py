"""The broker's parts that need no mitmproxy."""

import json
import time
from importlib.metadata import version

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_stacks.hermes.locks import BROKER_LOCK
from hermes_stacks.host_agent.broker import ledger
from hermes_stacks.host_agent.broker.answers import KeyFilter
from hermes_stacks.host_agent.broker.keys import Keys
from hermes_stacks.host_agent.broker.metering import ModelCall, is_below, is_free, wire_of
from hermes_stacks.host_agent.broker.records import PROBE_PATH, Route, stand_ins
from hermes_stacks.host_agent.broker.refusal import Refusal
from hermes_stacks.host_agent.observe import usage


def test_check_and_the_broker_have_the_same_prices():
    assert f"\ngenai-prices=={version('genai-prices')} " in BROKER_LOCK.read_text()


@settings(derandomize=True, database=None, max_examples=300)
@given(st.lists(st.sampled_from([b"a", b"ab", b"abab", b"ababac", b"c", b"\n"])), st.integers(1, 9))
def test_a_key_is_masked_wherever_a_stream_is_cut(pieces, size):
    content, masked = b"".join(pieces), KeyFilter(["ababac"])
    parts = [masked.part(content[at : at + size], is_last=False) for at in range(0, len(content), size)]
    assert b"".join([*parts, masked.part(b"", is_last=True)]) == content.replace(b"ababac", b"******")


def test_an_event_is_not_held_back():
    assert KeyFilter(["sk-or-secret"]).part(b"data: s\n\n", is_last=False) == b"data: s\n\n"


def test_a_stand_in_depends_on_the_host_and_the_kind_of_key_alone():
    (first,) = stand_ins("KEY", "sk-ant-api03-first", "salt")
    assert first.startswith("sk-ant-api03-stand-in")
    assert stand_ins("KEY", "sk-ant-api03-second", "salt").keys() == {first}
    assert first not in stand_ins("KEY", "sk-ant-api03-first", "another host's")
    assert next(iter(stand_ins("KEY", "private-word-0123", "salt"))).startswith("stand-in")


def test_each_of_slacks_workspaces_has_its_own_stand_in():
    name, both = "SLACK_BOT_TOKEN", "xoxb-first, xoxb-second"
    keys = Keys(Route("slack.com", 443, True, {name: "slack"}), {name: both}, "salt")
    sent = [keys.header("Authorization", f"Bearer {each}") for each in stand_ins(name, both, "salt")]
    assert sent == ["Bearer xoxb-first", "Bearer xoxb-second"]


@pytest.mark.parametrize(
    "path", ["/v1/audio/speech", "/v1/batches/../messages", "/v1/images;/responses", "/a/%2e/messages"]
)
def test_no_other_path_passes_for_a_metered_or_a_free_one(path):
    assert (wire_of("POST", path), is_free("POST", path)) == ("", False)


@pytest.mark.parametrize(
    ("base", "path", "is_allowed"),
    [
        ("/v1", "/v1/chat/completions", True),
        ("/cheap/v1/", "/cheap/v1/embeddings", True),
        ("/anthropic", "/anthropic/v1/messages", True),
        ("/anthropic", "/v1/chat/completions", True),
        ("/openai/v1", "/openai/deployments/priced-by-name/chat/completions", True),
        ("/cheap/v1", PROBE_PATH.partition("?")[0], True),
        ("/cheap/v1", "/dear/v1/chat/completions", False),
        ("/v1", "/v1/models/dear/chat/completions", False),
        ("/v1", "/upstream/dear/v1/chat/completions", False),
        ("/v1", "/dear/deployments/cheap/chat/completions", False),
    ],
)
def test_a_budget_allows_no_path_that_could_choose_another_model(base, path, is_allowed):
    assert is_below(path, [base]) == is_allowed


def test_the_proofs_call_gets_as_far_as_its_price():
    path = PROBE_PATH.partition("?")[0]
    assert wire_of("POST", path)
    assert is_below(path, ["/cheap/v1"])


def model_call(url="https://api.anthropic.com/v1/messages", **request):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 1000} | request
    return ModelCall(wire_of("POST", "/" + url.split("/", 3)[3]), url, json.dumps(body).encode(), {})


@pytest.mark.parametrize("path", ["openai/deployments", "openai/Deployments", "engines"])
def test_a_deployment_is_not_billed_as_the_cheap_model_in_the_body(path):
    def call(name):
        url = f"https://a.openai.azure.com/{path}/{name}/chat/completions?api-version=1"
        prices = {"cheap": {"input": 1, "output": 1}, "team/dear": {"input": 100, "output": 100}}
        return ModelCall("chat", url, b'{"model": "cheap"}', prices)

    assert call("team/dear").most_cost() == pytest.approx(100 * call("cheap").most_cost())
    assert json.loads(call("team/dear").as_sent()) == {"model": "team/dear"}
    with pytest.raises(Refusal, match="'unlisted' has no price"):
        call("unlisted").require_metered()


def test_a_model_in_the_query_is_priced_and_two_names_are_refused():
    url = "https://api.anthropic.com/v1/messages?model=claude-opus-4-1"
    assert model_call(url).most_cost() > model_call().most_cost()
    with pytest.raises(Refusal, match="more than one model"):
        model_call(f"{url}&model=claude-haiku-4-5").require_metered()


def test_writing_the_cache_is_reserved_for_and_counted():
    call = model_call(system=[{"text": "x" * 10_000, "cache_control": {"ttl": "1h"}}])
    written = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
    answer = {"usage": {"input_tokens": 0, "output_tokens": 1000, **written}}
    call.read(json.dumps(answer).encode(), is_stream=False, is_last=True)
    _, cost, is_estimate = call.outcome(call.most_cost())
    assert (cost, is_estimate) == (pytest.approx(10_000 * 6e-6 + 1000 * 15e-6), False)
    assert cost < call.most_cost() < 1.1 * cost


def test_a_running_count_does_not_settle_a_call_that_was_cut_off():
    call = model_call("https://api.openai.com/v1/chat/completions", model="gpt-5", stream=True, n=3)
    call.read(
        b'data: {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}\n\n', is_stream=True, is_last=False
    )
    assert call.outcome(call.most_cost())[1:] == (pytest.approx(3 * 1000 * 10e-6, rel=0.01), True)


def test_days_and_months_end_at_midnight_utc_and_old_calls_go(tmp_path, monkeypatch):
    book, new_year = ledger.Ledger(tmp_path), 1798761600  # 2027-01-01

    def at(moment, cost=None):
        monkeypatch.setattr(time, "time", lambda: moment)
        if cost:
            book.settle(book.open_call("host", "model", 9), {"input_tokens": 1}, cost, is_estimate=False)
        return tuple(ledger.spent(book.database).values())

    assert at(new_year - 86401, 1) == (1, 1, 0)
    assert at(new_year - 1, 2) == (2, 3, 0)
    assert at(new_year) == (0, 0, 0)
    at(new_year + 91 * 86400)
    book.count_request("host", "allowed")
    counts = [
        book.database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("calls", "days")
    ]
    assert counts == [0, 2]


def test_usage_takes_each_figure_from_one_source():
    def row(day, model, tokens):
        return dict.fromkeys(usage.AMOUNTS, 0) | {
            "day": day,
            "model": model,
            "input_tokens": tokens,
            "turns": 1,
        }

    counted = [row(day, "anthropic/claude-4.6", 50) for day in "123"] + [row("3", "by-login", 7)]
    joined = usage._joined(counted, [row("2", "claude-4-6", 10), row("3", "claude-4-6", 20)])
    assert [(each["day"], each["input_tokens"], each["turns"], each["source"]) for each in joined] == [
        ("1", 50, 1, "hermes"),
        ("2", 50, 1, "hermes"),  # the broker started on that day
        ("3", 7, 1, "hermes"),
        ("3", 20, 1, "ledger"),
    ]
