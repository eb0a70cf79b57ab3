"""The dashboard's login."""

from collections.abc import Callable

import pytest
from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.observe import live
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.protocol import dashboard_unit
from hermes_stacks.hosts.answers import findings_in
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, expect, expect_none
from hermes_stacks.proof.later_checks import AFTER_THE_SWITCH
from hermes_stacks.proof.observations import overrides, unit_properties
from hermes_stacks.proof.subject import Subject
from hermes_stacks.services.dashboard.host import probe
from hermes_stacks.services.site import is_public_name

_HAS_WEB_FILES = """
import importlib.util, os, sys
sys.path[:0] = filter(None, sys.argv[1:])
print(os.path.exists(os.path.dirname(importlib.util.find_spec("hermes_cli").origin) + "/web_dist/index.html"))
"""


@check(
    "dashboard.files",
    "This Hermes has the dashboard's web files.",
    "use Hermes from PyPI, or build them in its checkout with `npm run build -w web`; or remove `dashboard`",
    when=lambda plan: plan.stack.dashboard,
)
def web_files_exist(subject: Subject, account: Host) -> None:
    expect(subject.hermes, "Hermes is not installed on the host")
    found = account.run("%s -Ic %s %s", subject.hermes["python"], _HAS_WEB_FILES, subject.hermes["source"])
    expect(found.stdout.strip() == "True", "hermes_cli/web_dist/index.html is missing")


@check(
    "dashboard.login",
    "The dashboard answers its login alone, changes no setting, and no other account reaches its socket.",
    "run `up`; for the dashboard's log, run `hermes-stacks logs STACK`",
    when=AFTER_THE_SWITCH["dashboard.login"],
)
def login_is_needed(
    subject: Subject, plan: Plan, host: Host, record_property: Callable[[str, object], None]
) -> None:
    site, domain = subject.site, plan.stack.domains.get("dashboard.domain")
    for unit in (dashboard_unit(site.policy, "socket"), dashboard_unit(site.policy, "service")):
        expect_none(overrides(host, unit_properties(host, unit)))
    if subject.observed.paused:
        pytest.skip("the stack is paused")
    found = site.call(probe.answers, site.policy, plan.layout.home, str(site.account))
    expect(found["page"][0] == 200, printable(f"it does not show its page: {found['page'][1]}"))
    findings = [f"it answers {who}" for who in ("no login", "a wrong password") if found[who][0] != 401]
    findings += [f"{who} reaches it" for who in ("another user", "the stack's account") if found[who][0]]
    expect_none(
        findings + (["it does not refuse a change of a setting"] if found["change"][0] != 403 else [])
    )
    faults = site.call(live.https_faults, domain, "/", is_public_name(domain), "uvicorn") if domain else []
    # A certificate takes a while, and DNS may follow later.
    if (findings := list(map(sentence, findings_in(faults)))) and subject.request.candidate:
        record_property("warning", f"{'; '.join(findings)}. Run `verify` once the name leads to this host.")
    else:
        expect_none(findings)
