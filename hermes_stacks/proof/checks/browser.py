"""The agent's browser. Nothing that is sent here leaves the host."""

from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.observe import probes
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof import shells
from hermes_stacks.proof.catalogue import check, control, expect, expect_none
from hermes_stacks.proof.checks.network import answering, listening
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.sight import Sight
from hermes_stacks.proof.subject import Subject


def _has_browser(plan: Plan) -> bool:
    return "browser" in plan.policy_files


@check(
    "browser.works",
    "Hermes's browser tools run a page's script in Chromium, which opens no file and uses any proxy.",
    "run `up`; if that changes nothing, reinstall Chromium's packages on the host",
    when=_has_browser,
)
def browser_works(hermes: HermesTools, plan: Plan) -> None:
    # Each address, with the error that shows what stopped it.
    refusals = {"file:///etc/passwd": ("ERR_BLOCKED_BY_ADMINISTRATOR", "Chromium does not refuse file://")}
    if plan.stack.account.egress:
        refusals[f"https://{probes.ELSEWHERE}:99/"] = ("ERR_TUNNEL_", "Chromium does not use the proxy")
    found = hermes.ability("browser", list(refusals))
    expect(not found["lacking"], printable(f"the model does not get {', '.join(found['lacking'])}"))
    expect('"result": 42' in str(found["sum"]), printable(f"it ran no script: {str(found['sum'])[:300]}"))
    for address, (error, finding) in refusals.items():
        expect(error in (said := str(found.get(address))), printable(f"{finding}: {said[:200]}"))


@check(
    "browser.sandbox",
    "The browser sees no file of Hermes, of the agent or of the host, and has a network of its own.",
    "run `up`; unmount what the finding names",
    when=_has_browser,
)
def browser_is_confined(subject: Subject, plan: Plan, account: Host) -> None:
    site, sight = subject.site, Sight(subject, account)
    # From behind the wall, as Hermes starts it.
    browser = shells.shell_on(site, lambda command: site.entered(["env", f"{site.policy}/browser", *command]))
    closed = [f"{plan.layout.home}/.env", plan.layout.workspace, *sight.private([]), *sight.sockets([])]
    findings = [f"it sees {path}" for path in sight.of(browser, closed)[:5]]
    if plan.patch_policy["browser"]["is_filtered"]:
        addresses = ["127.0.0.1", *site.call(probes.own_addresses)[:20]]
        with listening(subject, account) as port:
            findings += [f"it reaches the host at {each}" for each in answering(browser, addresses, port)]
        routes = browser.run("cat /proc/net/route").stdout.splitlines()
        control(len(routes) > 1, "the browser has no route")
    expect_none(findings)
