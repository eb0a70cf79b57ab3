"""The broker."""

import pytest
from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.broker import probes, search, state
from hermes_stacks.host_agent.broker.records import AUTHORITY, BUDGET, PROBE_PATH, REFUSED
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.protocol import BROKER
from hermes_stacks.hosts.answers import findings_in
from hermes_stacks.plan.egress import is_reachable
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, expect, expect_none
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.proxy import PROXY_ADDRESS, PROXY_PORT

# Bash has no TLS, and the broker refuses a plain request by itself. A tunnel may still be connecting.
_ASK = f"""for _ in 1 2 3 4 5 6; do
exec 3<>/dev/tcp/{PROXY_ADDRESS}/{PROXY_PORT} || exit
printf 'GET http://%s{PROBE_PATH} HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n' "$0" "$0" >&3
grep -i -m 1 {REFUSED} <&3 && exit; sleep 2; done"""


@check(
    "broker.routes",
    "Each brokered host leads to the broker, which has the stack's keys and budget and serves no one else.",
    "run `up`; for the broker's log, run `hermes-stacks logs STACK`",
    when=lambda plan: plan.has_service(BROKER),
)
def routes_lead_to_the_broker(subject: Subject, plan: Plan) -> None:
    site = subject.site
    urls = [route.url for route in plan.context.brokerage.routes if is_reachable(plan.stack, route)]
    found = site.call(probes.findings, site.policy, str(site.account), [PROXY_ADDRESS, PROXY_PORT], urls)
    faults = findings_in(site.call(state.faults, site.policy, plan.policy_files[BUDGET]["data"]))
    expect_none(list(dict.fromkeys(map(printable, [*found, *map(sentence, faults)]))))


@check(
    "broker.commands",
    "Commands reach each host of a secret's `for` through the broker, and trust its authority.",
    when=lambda plan: (
        plan.has_service(BROKER) and plan.context.brokerage.for_commands and plan.stack.network == "open"
    ),
)
def commands_reach_the_broker(subject: Subject, plan: Plan, sandbox: Host, account: Host) -> None:
    authority = account.file(f"{subject.site.policy}/{AUTHORITY}").content_string.strip()
    trusted = sandbox.run('tail -n 40 "$SSL_CERT_FILE"; echo $https_proxy').stdout
    expect(authority and authority in trusted, "commands do not trust the broker's authority")
    expect(f"//{PROXY_ADDRESS}:{PROXY_PORT}" in trusted, "commands do not have the proxy in https_proxy")
    for route in plan.context.brokerage.for_commands:
        place = f"{route.host.replace('*', 'hermes-stacks')}:{route.port}"
        answer = sandbox.run("timeout 60 bash -c %s %s", _ASK, place).stdout
        expect(REFUSED.lower() in answer.lower(), f"commands do not reach the broker for {place}")


@check(
    "broker.keys",
    "No file or process that the account can read has a key that the broker holds.",
    "delete each copy, replace those keys with `hermes-stacks secret set`, and run `up`",
    when=lambda plan: plan.stand_ins,
    stage="verify",
)
def keys_are_out_of_reach(subject: Subject, plan: Plan) -> None:
    site, layout = subject.site, plan.layout
    first = [layout.home, layout.policy, layout.tmp, layout.account_home, "/etc", "/run", "/tmp"]
    found = site.call(search.readable_keys, site.policy, str(site.account), first)
    copies = [f"{name} in {place}" for place, name in found["copies"]]
    more = ", and more" if copies[10:] else ""
    expect(not copies, printable(f"the account can read {', '.join(copies[:10])}{more}"))
    if gaps := [*found["errors"], *(f"{name} is too short to search for" for name in found["short"])]:
        pytest.skip(printable("; ".join(gaps)))
