"""config.yaml, .env and the policy files, as they are on the host."""

from collections.abc import Callable

from hermes_stacks.proof.catalogue import check, expect_none
from hermes_stacks.proof.subject import Subject


@check(
    "files.content",
    "config.yaml, .env and the guards say what the stack says, and nothing that overrides it.",
)
def files_match_the_stack(subject: Subject, record_property: Callable[[str, object], None]) -> None:
    sources, request = subject.plan.stack.local_sources, subject.request
    if sources and not (request.candidate or request.digests):
        record_property("warning", f"Not compared with the host, since not here: {', '.join(sources)}.")
    drift = subject.files.content_drift(subject.seen.files)
    expect_none([*subject.differences, *(f"{name} {what}" for name, what in drift.items())])


@check("files.modes", "No other account can read Hermes's files, and a dedicated account cannot change them.")
def files_are_private(subject: Subject) -> None:
    drift = subject.files.ownership_drift(subject.seen.files)
    expect_none([f"{name} {what}" for name, what in drift.items()])
