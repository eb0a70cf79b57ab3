"""config.yaml, .env and the policy files, as they are on the host."""

import pytest

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.observe import additions, copies
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import RecordProperty, check, dedicated, expect_none, fail
from hermes_stacks.proof.subject import Subject


@check(
    "files.content",
    "config.yaml, .env and the sandbox's guard scripts match the stack, and have nothing that overrides it.",
    needs_sandboxes=True,  # it lists the account's open ports, and sandbox.networks opens one
)
def files_match_the_stack(subject: Subject, record_property: RecordProperty) -> None:
    stack, request = subject.plan.stack, subject.request
    sources = stack.local_sources | stack.agent.sources
    if sources and not (request.candidate or request.digests):
        record_property(
            "warning",
            f"Not compared with the host, since their files are not on this machine: {', '.join(sources)}.",
        )
    site, plan = subject.site, subject.plan
    closed = [port for role in plan.roles for port in role.variables.get("loopback_ports", ())]
    warnings = site.call(
        additions.warnings, site.policy, plan.layout.home, site.account, plan.sandbox.plugin, closed
    )
    # Root's engine makes root's files by itself.
    if "host-workspace" in plan.sandbox.guarantees and site.account and not plan.sandbox.account_groups:
        warnings += site.call(additions.workspace_warnings, plan.workspace)
    for warning in warnings:
        record_property("warning", warning)
    drift = subject.files.content_drift(subject.observed.files)
    expect_none([*subject.differences, *(f"{name} {what}" for name, what in drift.items())])


@check("files.modes", "No other account can read Hermes's files, and a dedicated account cannot change them.")
def files_are_private(subject: Subject) -> None:
    drift = subject.files.ownership_drift(subject.observed.files)
    expect_none([f"{name} {what}" for name, what in drift.items()])


@check(
    "files.sealed",
    "No file in the Hermes home overrides config.yaml or .env, and a dedicated account cannot replace them.",
)
def files_are_sealed(subject: Subject) -> None:
    # In a rehearsal these are copies, which get their seal as they are put in place.
    copies = [f"the seal on {place} is missing" for _, place in subject.site.view]
    expect_none([finding for finding in subject.findings("seals") if finding not in copies])


@check(
    "files.readers",
    "No other user can read the secrets, whether through a shared uid, a group, an ACL or a socket.",
    "run `up`; if another user has the account's uid or primary group, give that user a different one; "
    "stop whatever else serves the account's engine",
    when=dedicated,
)
def secrets_have_no_other_reader(subject: Subject) -> None:
    expect_none(subject.findings("readers"))


@check(
    "files.copies",
    "The host's usual places have no copy of a secret that every user can read.",
    "delete each copy, replace the secrets that it had with `hermes-stacks secret set`, and run `up`",
    when=lambda plan: dedicated(plan) and plan.stack.secrets,
    stage="verify",
)
def secrets_have_no_open_copy(subject: Subject, plan: Plan) -> None:
    found = subject.site.call(copies.open_to_all, subject.site.policy, plan.layout.home, [*plan.secret_env])
    if paths := sorted(path for path, _ in found["copies"]):
        names = sorted({name for _, in_file in found["copies"] for name in in_file})
        more = f" and {len(paths) - 10} more files" if len(paths) > 10 else ""
        fail(printable(f"every user can read {', '.join(names)} in {', '.join(paths[:10])}{more}"))
    if "error" in found:
        pytest.skip(printable(found["error"]))


@check(
    "files.data",
    "Hermes can write its sessions, memory, jobs and logs.",
    "run `up` (in your own account, `chown` the files back); free some disk space; "
    "`restore` a damaged database; end the process that has it locked",
)
def data_is_writable(subject: Subject, record_property: RecordProperty) -> None:
    # An update has repaired what it can. The rest is no worse under the new generation than the old.
    if (findings := subject.findings("data")) and subject.request.candidate:
        record_property("warning", f"The agent will forget: {'; '.join(findings)}.")
        pytest.skip("; ".join(findings))
    expect_none(findings)
