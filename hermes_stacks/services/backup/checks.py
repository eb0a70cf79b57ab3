"""Scheduled backups."""

from collections.abc import Callable

import pytest

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.backup import backups
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.observe.health import schedule_findings
from hermes_stacks.host_agent.protocol import BACKUP
from hermes_stacks.proof.catalogue import check, expect, expect_none
from hermes_stacks.proof.subject import Subject
from hermes_stacks.services.backup import clock_warnings


@check(
    "backup.repository",
    "The backups' repository opens with the stack's secrets.",
    "correct `backup`, or set its secrets with `hermes-stacks secret set`; then run `up`",
    when=lambda plan: plan.stack.backup,
)
def repository_opens(subject: Subject, record_property: Callable[[str, object], None]) -> None:
    site, is_update = subject.site, bool(subject.request.candidate)
    tried = site.call(backups.try_repository, site.policy, is_update)
    # An outage at the repository must not take back an update that has nothing to do with it.
    if tried["failure"] and is_update and tried["same"]:
        record_property("warning", f"Backups are NOT being made: {tried['failure']}")
        pytest.skip(tried["failure"])
    expect(not tried["failure"], tried["failure"])


@check(
    "backup.recent",
    "The last scheduled backup succeeded, is recent, and can be read from the repository.",
    "run `hermes-stacks backups STACK --now`, which tells why it fails; `up` repairs the timer",
    when=lambda plan: plan.stack.backup,
    stage="verify",
)
def last_backup_is_good(subject: Subject, record_property: Callable[[str, object], None]) -> None:
    site, backup = subject.site, subject.plan.stack.backup
    assert backup
    (timer,) = (service.title for service in subject.plan.services if service.name == BACKUP)
    stopped = [sentence(each) for each in subject.observed.faults["services"] if each.subject == timer]
    last = site.call(backups.last_run_checked, site.policy)
    late = schedule_findings(backup.hours_apart, last)
    expect_none([*stopped, *map(printable, map(sentence, late))])
    snapshot = last.get("snapshot")
    if not snapshot:
        record_property(
            "warning", f"There is no backup yet. `hermes-stacks backups {subject.plan.name} --now` makes one."
        )
        pytest.skip("the first one is not due yet")
    expect(
        "fault" not in last, printable(f"the snapshot {snapshot[:8]} cannot be restored: {last.get('fault')}")
    )
    for warning in clock_warnings(last):
        record_property("warning", warning)
    for part, notes in last["notes"].items():
        for path, warning in list(notes["warnings"].items())[:10]:
            record_property("warning", printable(f"In the last backup, {part}/{path} {warning}."))
