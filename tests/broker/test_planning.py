"""Which secrets the broker gets, and what `check` refuses of it."""

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.changes import needs_a_stop
from hermes_stacks.plan.planner import make_plan, notices
from hermes_stacks.trees import merge
from tests.support.offline import secrets

ROUTER = {"provider": "openrouter", "name": "anthropic/claude-sonnet-4.6"}
BASE = {"backend": "bubblewrap", "host": "gw1", "install": {"pypi": "0.19.0"}, "model": ROUTER}
BUDGET = {"budget": {"daily": 5}}
PRICED = {"budget": {"daily": 5, "prices": {"own": {"input": 1, "output": 2}}}}
KEY = {"secret": "KEY"}


def own(url, **more):
    return {"model": {"provider": "custom", "name": "own", "base_url": url, **more}}


@pytest.fixture
def plan(load):
    def plan(values, *names):
        stored = secrets("OPENROUTER_API_KEY", *names) if "model" not in values else secrets(*names)
        return make_plan(load(merge(BASE, values) | {"secrets": stored}))

    return plan


@pytest.mark.parametrize(
    ("values", "name", "urls"),
    [
        (own("http://localhost:8080/v1", api_key=KEY), "KEY", ["http://127.0.0.1:8080"]),
        (own("https://api.groq.com/openai/v1"), "GROQ_API_KEY", ["https://api.groq.com:443"]),
        # Its name alone would send it to OpenAI too.
        (
            own("http://10.0.0.5/v1", api_key={"secret": "OPENAI_API_KEY"}),
            "OPENAI_API_KEY",
            ["http://10.0.0.5:80"],
        ),
        (
            {"settings": {"fallback_providers": [{"provider": "deepseek", "model": "m"}]}},
            "DEEPSEEK_API_KEY",
            ["https://api.deepseek.com:443"],
        ),
        (
            {"settings": {"auxiliary": {"vision": {"base_url": "https://v.test", "api_key": KEY}}}},
            "KEY",
            ["https://v.test:443"],
        ),
        (
            {"settings": {"providers": {"p": {"api": "https://p.test", "key_env": "KEY"}}}},
            "KEY",
            ["https://p.test:443"],
        ),
        ({}, "BRAVE_SEARCH_API_KEY", ["https://api.search.brave.com:443"]),
        (
            {"agent": {"mcp": {"m": {"url": "https://m.test/mcp", "headers": {"X-Own": KEY}}}}},
            "KEY",
            ["https://m.test:443"],
        ),
        (
            {"agent": {"mcp": {"m": {"command": "m", "env": {"K": KEY | {"for": "M.test:8443"}}}}}},
            "KEY",
            ["https://m.test:8443"],
        ),
        (
            {"env": {"K": KEY | {"for": ["a.test", "*.b.test"]}}},
            "KEY",
            ["https://*.b.test:443", "https://a.test:443"],
        ),
    ],
)
def test_a_key_goes_to_its_own_hosts_alone(plan, values, name, urls):
    made = plan(values, name)
    assert name in made.stand_ins
    assert [route.url for route in made.context.brokerage.routes if name in route.keys] == urls


@pytest.mark.parametrize(
    ("values", "names", "reason"),
    [
        ({"host": "local"}, ["OPENROUTER_API_KEY"], "a stack in your own account has no broker"),
        ({"account": {"broker": False}}, ["OPENROUTER_API_KEY"], "`account.broker` is off"),
        ({"env": {"K": {"secret": "OPENROUTER_API_KEY"}}}, ["OPENROUTER_API_KEY"], "`env.K` hands it over"),
        ({}, ["FIRECRAWL_API_KEY", "FIRECRAWL_API_URL"], "a secret or a proxy of its own"),
        ({"settings": {"tts": {"openai": {"api_key": KEY}}}}, ["KEY"], "`settings.tts` uses it"),
        (own("http://[fd00::5]/v1", api_key=KEY), ["KEY"], "neither a host name nor an IPv4"),
        ({}, ["EMAIL_PASSWORD"], "the broker knows no host"),
    ],
)
def test_what_cannot_be_brokered_is_named(plan, values, names, reason):
    made = plan(values, *names)
    assert names[0] not in made.stand_ins
    assert any(names[0] in line and reason in line for line in made.exposures)


def test_a_login_is_named_and_not_turned_away_by_a_key_for_the_same_host(plan):
    made = plan({"model": {"provider": "xai-oauth", "name": "grok"}}, "XAI_API_KEY")
    assert any("login of `model`" in line for line in made.exposures)
    assert [route.admits_others for route in made.context.brokerage.routes] == [True]


def test_a_model_without_a_key_gets_a_broker_only_to_be_metered(plan):
    assert not plan(own("http://127.0.0.1:9000/v1")).services
    assert [each.name for each in plan(own("http://127.0.0.1:9000/v1") | PRICED).services] == [
        "broker",
        "proxy",
    ]


@pytest.mark.parametrize(
    ("values", "names", "key", "words"),
    [
        (BUDGET | {"host": "local"}, [], "budget", "your own account has no broker"),
        (BUDGET | {"account": {"broker": False}}, [], "budget", "is off"),
        ({"budget": {}}, [], "budget", "caps nothing"),
        ({"budget": {"daily": -1}}, [], "budget.daily", "not an amount"),
        ({"budget": {"daily": "1,5"}}, [], "budget.daily", "not an amount"),
        ({"budget": {"daily": 1, "prices": {"m": {"input": 1}}}}, [], "budget.prices.m", "one kind of price"),
        (BUDGET | own("https://m.test", api_key=KEY), ["KEY"], "model", "needs the price of own"),
        (
            PRICED | own("https://m.test/openai/deployments/dear/", api_key=KEY),
            ["KEY"],
            "model",
            "price of dear",
        ),
        (BUDGET | {"model": {"provider": "nous", "name": "m"}}, [], "model", "takes a login"),
        (
            BUDGET | {"settings": {"fallback_providers": [{"provider": "deepseek", "model": "m"}]}},
            [],
            "settings.fallback_providers[0]",
            "DEEPSEEK_API_KEY is not set",
        ),
        (BUDGET | {"model": {"provider": "gemini", "name": "m"}}, ["GEMINI_API_KEY"], "model", "own format"),
        (PRICED | own("http://model.lan/v1"), [], "model", "takes no key"),
        (
            PRICED | own("https://model.lan.test/v1") | {"env": {"K": KEY | {"for": ["*.lan.test"]}}},
            ["KEY"],
            "model",
            "takes no key",
        ),
        (BUDGET, ["TAVILY_API_KEY"], "secrets.TAVILY_API_KEY", "needs the price of tavily"),
        (BUDGET, ["FAL_KEY"], "secrets.FAL_KEY", "could spend past the budget"),
        (BUDGET | {"env": {"K": {"secret": "OPENROUTER_API_KEY"}}}, [], "model", "without `for`"),
        (
            BUDGET | {"settings": {"fallback_model": {"provider": "openrouter", "model": "x/y"}}},
            [],
            "settings.fallback_model",
            "price of x/y",
        ),
        (
            {"host": "local", "env": {"K": KEY | {"for": ["a.test"]}}},
            ["KEY"],
            "env.K.for",
            "your own account",
        ),
        ({"env": {"K": KEY | {"for": ["a.test"]}, "L": KEY}}, ["KEY"], "env.K.for", "`env.L` hands it over"),
        ({"env": {"K": KEY | {"for": []}}}, ["KEY"], "env.K.for", "names no host"),
        ({"env": {"K": KEY | {"for": ["https://a.test/"]}}}, ["KEY"], "env.K.for[0]", "not a host name"),
        ({"env": {"K": KEY | {"for": ["*.com"]}}}, ["KEY"], "env.K.for[0]", "not a host name"),
        (
            PRICED | own("https://m.test", api_key=KEY) | {"env": {"K": KEY | {"for": "alias.test"}}},
            ["KEY"],
            "model",
            "also goes to alias.test",
        ),
        ({}, ["HTTPS_PROXY"], "secrets.HTTPS_PROXY", "past the broker"),
    ],
)
def test_check_refuses(plan, values, names, key, words):
    with pytest.raises(InvalidStack) as refused:
        plan(values, *names)
    assert [each.key for each in refused.value.problems if words in each.message] == [key]


@pytest.mark.parametrize(("typed", "amount"), [("$5", 5), ("0.50", 0.5), ("5 USD", 5), (0, 0)])
def test_an_amount_as_people_type_it(plan, typed, amount):
    made = plan({"budget": {"daily": typed}})
    assert made.policy_files["broker-budget.json"]["data"]["daily"] == amount
    assert not any("no `budget`" in text for _, text in notices(made))


def test_a_blank_for_does_not_hand_the_secret_over(load):
    text = "config:\n  hermes:backend: bubblewrap\n  hermes:env:\n    K:\n      secret: KEY\n      for:\n"
    with pytest.raises(InvalidStack, match="names no host"):
        load(text)


def test_for_without_a_network_is_warned_of(plan):
    made = plan({"network": "none", "env": {"K": KEY | {"for": "a.test"}}}, "KEY")
    assert any(level == "warn" and "no network" in text for level, text in notices(made))


def test_commands_use_the_proxy_only_where_they_need_it(plan):
    def variables(*given):
        return plan(*given).policy_files["bubblewrap.json"]["data"]["variables"].keys()

    assert not variables({})
    assert variables({"env": {"K": KEY | {"for": "a.test"}}}, "KEY") >= {"https_proxy", "GIT_SSL_CAINFO"}
    assert variables({"account": {"egress": {}}}) >= {"https_proxy", "GIT_SSL_CAINFO"}


def test_new_hosts_need_a_stop_and_a_new_budget_does_not(plan):
    roles = plan({}).roles
    assert plan(BUDGET).roles == roles
    assert needs_a_stop(roles, plan({}, "EXA_API_KEY").roles)


@pytest.mark.parametrize(
    ("provider", "fix"), [("deepseek", "set that secret"), ("nous", "remove one of the two")]
)
def test_an_obstacle_to_the_budget_has_its_own_fix(load, provider, fix):
    with pytest.raises(InvalidStack) as refusal:
        load(BASE | BUDGET | {"model": {"provider": provider, "name": "m"}})
    assert [each.fix for each in refusal.value.problems if "past the budget" in each.message] == [fix]
