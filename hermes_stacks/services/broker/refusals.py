"""What a stack asks of the broker that it cannot do."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.key_uses import Use, why_commands_miss_the_broker
from hermes_stacks.hermes.routes import why_no_broker
from hermes_stacks.host_agent.broker.metering import models_in
from hermes_stacks.host_agent.broker.prices import Price
from hermes_stacks.host_agent.broker.records import route_to
from hermes_stacks.spec.proxy import host_and_port, proxy_variables

_MOST_ADDRESSES = 90  # each takes a port below 1024
_OWN_WAYS_OUT = ("ALL_PROXY", "all_proxy", "HERMES_CA_BUNDLE")
_GEMINI = "generativelanguage.googleapis.com"


def key_problems(context: Context) -> Iterator[Problem]:
    stack, brokerage = context.stack, context.brokerage
    for use in (use for use in brokerage.uses if use.key in stack.limited_secrets):
        if reason := use.obstacle or (use.key.startswith("env.") and why_commands_miss_the_broker(stack)):
            fix = "put that right, or remove `for` and accept that the secret itself is handed over"
            yield Problem(f"{use.key}.for", f"cannot be enforced, because {reason}", fix)
    for key in (key for key in stack.limited_secrets if key.startswith("env.") and stack.network == "none"):
        message = "works only for jobs' scripts, since commands have no network"
        yield ValidationWarning(
            f"{key}.for", message, "set `network: open`, and narrow it with `account.egress`"
        )
    own = {*context.broker_variables, *_OWN_WAYS_OUT} if brokerage.routes else set()
    own -= proxy_variables(stack).keys()  # which `egress` refuses itself
    taken = [f"secrets.{name}" for name in sorted(own & stack.secrets.keys())]
    taken += [
        f"env.{name}" for name in sorted(stack.env) if name in context.command_variables and name in own
    ]
    for key in taken:
        yield Problem(key, "would lead past the broker", "remove it, or set `account.broker: false`")
    if sum(bool(route.listener) for route in brokerage.routes) > _MOST_ADDRESSES:
        yield Problem("account.broker", f"serves at most {_MOST_ADDRESSES} IP addresses", "use host names")


def _model_problems(context: Context, use: Use) -> Iterator[Problem]:
    stack, url = context.stack, use.urls[0]
    assert stack.budget
    prices, (host, port) = stack.budget.model_dump(exclude_none=True)["prices"], host_and_port(url)
    route = route_to(context.brokerage.routes, host, port)
    if host == _GEMINI and "/openai" not in url and use.model:
        fix = f"write `provider: custom` with `base_url: https://{_GEMINI}/v1beta/openai`"
        yield Problem(use.key, "speaks Gemini's own format, which a budget cannot meter", fix)
    elif use.model and not Price.find(model := [*models_in(url), use.model][0], url, prices):
        fix = f'add `"{model}": {{input: 3, output: 15}}` to `budget.prices`, in dollars a million tokens'
        yield Problem(use.key, f"a budget needs the price of {model}, which has no public one", fix)
    # The firewall leads an address to the broker. A name has other addresses, and the host has many.
    if not route or route.keys or route.host.startswith(("127.", "localhost")):
        return
    if port in stack.account.host_ports or not (route.listener or stack.account.egress):
        fix = "give the server a key, or add `account.egress` and leave its port out of `host_ports`"
        yield Problem(use.key, "takes no key, so the agent could call it past the budget", fix)


def budget_problems(context: Context) -> Iterator[Problem]:
    stack = context.stack
    if not (budget := stack.budget):
        return
    if reason := why_no_broker(stack):
        fix = "remove `account.broker`" if stack.dedicated else "add `account: {mode: dedicated}`"
        yield Problem("budget", f"cannot be enforced, because {reason}", fix)
        return
    if not budget.is_capped:
        kind = ValidationWarning if budget.prices else Problem  # prices alone serve the ledger
        yield kind("budget", "caps nothing", "give it `daily` or `monthly`")
        return
    if stack.is_cloud:
        yield Problem("budget", f"cannot cap what {stack.backend} bills for its sandboxes", "remove it")
    paid = [use for use in context.brokerage.uses if use.is_paid]
    for use in paid:
        price = budget.prices.get(use.service)
        if use.obstacle:
            fix = use.remedy or "remove one of the two"
            yield Problem(use.key, f"could spend past the budget, because {use.obstacle}", fix)
        elif use.service and (not price or price.request is None):
            fix = (
                f"add `{use.service}: {{request: 0.01}}` to `budget.prices`, with what one request costs you"
            )
            yield Problem(use.key, f"a budget needs the price of {use.service}", fix)
        elif use.is_model:
            yield from _model_problems(context, use)
    for route in (route for route in context.brokerage.routes if not (route.is_model or route.service)):
        for use in (use for use in paid if route.keys.keys() & use.secrets):
            message = f"could spend past the budget, because its key also goes to {route.host}, unmetered"
            yield Problem(use.key, message, "give that host a secret of its own")
    if "model" in stack.settings and not any(use.is_model for use in paid):
        yield Problem("budget", "cannot tell where the model of `settings.model` is", "use `model`")
