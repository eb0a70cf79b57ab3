"""The dedicated account and what surrounds it."""

from pathlib import PurePosixPath

from testinfra.host import Host

from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, dedicated, expect, expect_none
from hermes_stacks.proof.fixtures import excuse, promises_hermes
from hermes_stacks.proof.observations import account_findings, ownership_findings
from hermes_stacks.proof.subject import Subject


@check(
    "host.account",
    "Hermes's account has no password, no shell, no sudo and no group that the stack did not give it.",
    "run `up`; remove a sudoers rule by hand",
    when=dedicated,
)
def account_is_powerless(host: Host, plan: Plan) -> None:
    name = str(plan.layout.account)
    findings = account_findings(host, name, plan.sandbox.account_groups)
    if not (shell := host.user(name).shell).endswith("/nologin"):
        findings.append(f"{name} has the shell {shell}")
    expect_none(findings)


@check(
    "host.folders",
    "The stack's folders are closed to other accounts, and root owns its policy and data folders.",
    when=dedicated,
)
def folders_are_closed(host: Host, plan: Plan) -> None:
    layout, name = plan.layout, plan.layout.account
    wanted = {
        layout.policy: f"root:{name} 750",
        layout.data: f"root:{name} 750",
        layout.home: f"{name}:{name} 700",
        layout.account_home: f"{name}:{name} 700",
        layout.tmp: f"{name}:{name} 700",
    }
    if "host-workspace" in plan.sandbox.guarantees:
        wanted[layout.workspace] = f"{name}:{name} 750"
    expect_none(ownership_findings(host, wanted))


@check(
    "host.code",
    "The account cannot change Hermes's code.",
    "give the installation to root, and take the write permission from everyone else",
    when=dedicated,
)
def code_is_read_only(subject: Subject, account: Host, plan: Plan) -> None:
    excuse(subject, "" if subject.hermes else "Hermes is not installed on the host")
    search = "find -H %s ! -type l -writable -print -quit 2>/dev/null"
    control(account.run(search, plan.layout.tmp).stdout, "the account's own folder did not look writable")
    code = subject.hermes["source"] or str(PurePosixPath(subject.hermes["python"]).parent.parent)
    installed = plan.sandbox.plugin and promises_hermes(plan)
    plugins = [f"{plan.layout.home}/plugins/{plan.sandbox.plugin}"] if installed else []
    for path in (code, subject.hermes["command"], *plugins):
        writable = account.run(search, path).stdout.strip()
        expect(not writable, f"the account can write to {writable}")
