"""Hermes itself, and the two files as it resolves them."""

import shlex
from fnmatch import fnmatchcase

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, expect, expect_none
from hermes_stacks.proof.fixtures import excuse
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.subject import Subject


@check(
    "hermes.version",
    "Hermes is the version that the stack names.",
    "run `up`, or correct `install`",
    when=lambda plan: plan.stack.install,
)
def version_is_pinned(subject: Subject, plan: Plan) -> None:
    found, wanted = subject.hermes.get("version"), plan.context.hermes.version
    expect(found == wanted, f"{plan.hermes_command} is {found or 'missing'}, should be {wanted}")


@check(
    "hermes.plugin",
    "The backend's plugin is installed.",
    "install it as the backend's page in docs/backends says, then run `up`",
    when=lambda plan: plan.sandbox.plugin,
)
def plugin_is_installed(subject: Subject, hermes_lacks: str) -> None:
    excuse(subject, hermes_lacks)


@check(
    "hermes.settings",
    "Hermes resolves its backend, limits and approvals as the stack says.",
    "run `up`; if that changes nothing, look for overrides in /etc/hermes and in Hermes's own folder",
)
def settings_resolve(hermes: HermesTools, plan: Plan) -> None:
    terminal = {
        "env_type" if key == "backend" else key: value for key, value in plan.config["terminal"].items()
    }
    resolved = hermes.settings
    findings = []
    for section, wanted in (("terminal", terminal), ("approvals", plan.config["approvals"])):
        for key, value in wanted.items():
            if (found := resolved[section].get(key, value)) != value:
                # Someone may have put credentials in a list or a map.
                shown = "something else" if isinstance(found, list | dict) else repr(found)
                findings.append(f"Hermes takes {section}.{key} as {shown}, not {value!r}")
    if resolved["write_roots"] != ":".join(plan.write_roots):
        findings.append(f"Hermes lets its file tools write to {resolved['write_roots'] or 'anywhere'}")
    expect_none(findings)


def _harmless_matches(plan: Plan) -> dict[str, str]:
    """For each deny rule that allows it, a command that matches and would do nothing."""
    if plan.stack.is_cloud or (
        plan.sandbox.skips_approvals and not plan.context.hermes.has("deny_rules_in_containers")
    ):
        return {}
    commands = {
        rule: f": {shlex.quote(' ' + rule.replace('*', ' ') + ' ')}" for rule in plan.stack.approvals.deny
    }
    return {rule: command for rule, command in commands.items() if fnmatchcase(command, rule)}


@check("hermes.deny", "Commands that match a deny rule are blocked.", when=_harmless_matches)
def deny_rules_block(hermes: HermesTools, plan: Plan) -> None:
    control(hermes.run(": ' 0 '")["exit_code"] == 0, "a command that no rule matches did not run")
    passed = [
        rule for rule, command in _harmless_matches(plan).items() if hermes.run(command)["exit_code"] == 0
    ]
    expect(not passed, f"commands matching {', '.join(passed)} ran")
