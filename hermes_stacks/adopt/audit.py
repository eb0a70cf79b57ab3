"""Audits one home through its own Hermes, and reports as a proof does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from hermes_stacks.adopt.checks import CHECKS, Check, Evidence, Severity, Unknown
from hermes_stacks.adopt.finding import Found
from hermes_stacks.adopt.home import Home
from hermes_stacks.adopt.platforms import turned_on
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.adopt import auditing
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.proof.results import Report, Result, Status
from hermes_stacks.spec.gateway import hermes_name
from hermes_stacks.trees import Tree, lookup

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Finding(Result):
    severity: Severity = "low"


def _remarks(evidence: Evidence) -> dict[str, str]:
    """Returns the details to show for checks that pass, by check id."""
    seen = evidence.seen
    platforms, addresses = seen["platforms"].get("enabled", ()), seen["listeners"].get("addresses", ())
    return {
        "sandbox.backend": f"a command ran in Hermes's {seen['sandbox'].get('kind')}",
        "gateway.users": f"asked for: {', '.join(platforms) or 'no platform is on'}",
        "gateway.listeners": f"it listens on {', '.join(addresses) or 'nothing'}",
    }


def _finding(check: Check, evidence: Evidence) -> Finding:
    faults: list[str] = []
    status: Status = "passed"
    detail = _remarks(evidence).get(check.id, "")
    try:
        for fault in check.look(evidence):
            faults.append(fault)  # one by one, since what was found before a gap still counts
    except Unknown as reason:
        status, detail = "not checked", str(reason)
    if faults:
        more = [f"and {len(faults) - _MOST_SHOWN} more"] * (len(faults) > _MOST_SHOWN)
        status, detail = "failed", f"[{check.severity}] {'; '.join(faults[:_MOST_SHOWN] + more)}"
    return Finding(
        check.id, check.sentence, status, evidence.home.shown(detail)[:2000], check.fix, check.severity
    )


def _entries(config: Tree, key: str) -> dict[str, Tree]:
    if not isinstance(section := config.get(key), dict):
        return {}
    return {name: each for name, each in section.items() if isinstance(each, dict)}


def _outside_the_sandbox(evidence: Evidence) -> Iterator[str]:
    config, home = evidence.seen["config"], evidence.home
    for name, server in _entries(config, "mcp_servers").items():
        if server.get("command") and server.get("enabled", True):
            yield f"the MCP server {name}"
    for name, command in _entries(config, "quick_commands").items():
        if command.get("type") == "exec":
            yield f"the quick command {name}"
    yield from (f"the script of the job {job.get('name')}" for job in home.jobs or () if job.get("script"))
    if home.jobs is None:
        yield "the scripts of any jobs, whose list cannot be read"
    yield from (f"the hook {name}" for name in (*home.within("hooks"), *home.section("hooks")))
    plugins = lookup(config, ("plugins", "enabled"))
    yield from (f"the plugin {name}" for name in (plugins if isinstance(plugins, list) else ()))


def _exposures(evidence: Evidence) -> Iterator[str]:
    seen, user = evidence.seen, evidence.found.user
    outside = ", ".join([*_outside_the_sandbox(evidence), "Hermes's web and browser tools"])
    yield f"These run as {user}, outside any sandbox: {outside}."
    if seen["sandbox"].get("has_network"):
        yield "The network is open: commands can send what they read to whatever they can reach."
    for volume in seen["terminal"].get("docker_volumes") or ():
        yield f"Commands have the mount {volume}."
    if given := sorted(evidence.home.env.keys() & set(seen["sandbox"].get("variables", ()))):
        yield f"Commands get these variables of .env: {', '.join(given)}."
    if "docker" in seen["groups"]:
        yield f"{user} is in the group docker, so whatever runs outside the sandbox can become root."
    for name in seen["platforms"].get("enabled", ()):
        if paired := evidence.home.paired_users(name):
            yield f"Pairing has admitted {len(paired)} more on {name}; `hermes pairing list` names them."
    yield "A skill can ask for variables and credential files, which commands get once it is loaded."


def _warnings(evidence: Evidence) -> Iterator[str]:
    home = evidence.home
    if home.path != f"{evidence.found.user_home}/.hermes":
        yield f"For the `hermes` commands of the fixes, set HERMES_HOME={home.path}."
    if lookup(evidence.seen["config"], ("security", "redact_secrets")) is False:
        yield "security.redact_secrets is off, so keys that a command prints reach the model and the logs."
    if "*" in home.env.get("API_SERVER_CORS_ORIGINS", ""):
        yield "API_SERVER_CORS_ORIGINS lets any web page call the API, if it has the key."
    if 0 < len(home.env.get("API_SERVER_KEY", "")) < 16:
        yield "API_SERVER_KEY is short enough to be guessed. Make one with `openssl rand -hex 32`."
    if evidence.seen["is_stale"]:
        yield "The settings have changed since the gateway started, so it may not run as was checked here."
    yield from (f"The settings in {path} override those of this home." for path in evidence.seen["managed"])
    if (active := evidence.home.text("active_profile").strip()) not in ("", "default"):
        yield f"`hermes` uses the profile {active}, unless it is told otherwise."


def unchecked(site: StackHost, found: Found, name: str) -> Report:
    return Report(name, "", str(site.host), hermes_version=found.version)


def judged(report: Report, evidence: Evidence) -> Report:
    """Runs the checks on the evidence, and returns the report with their results, the gravest first."""
    order, shown = ["failed", "not checked", "passed"], evidence.home.shown
    findings = [_finding(check, evidence) for check in CHECKS]
    findings.sort(key=lambda each: (order.index(each.status), get_args(Severity).index(each.severity)))
    return replace(
        report,
        backend=shown(evidence.backend),
        checks=list(findings),
        exposures=list(map(shown, _exposures(evidence))),
        warnings=list(map(shown, _warnings(evidence))),
    )


def audit(site: StackHost, found: Found, home: Home, name: str) -> Report:
    platforms = list(map(hermes_name, turned_on(home, home.inherited | home.env)))
    hermes = {key: found.hermes[key] for key in ("python", "version", "source")}
    try:
        seen = site.call(auditing.examine, found.user, home.path, hermes, platforms)
    except StackError as error:
        raise StackError(home.shown(str(error))) from None
    return judged(unchecked(site, found, name), Evidence(found, home, seen))
