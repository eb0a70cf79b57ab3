"""A cloud stack's credential, and on request a sandbox."""

from datetime import timedelta

import pytest
from testinfra.host import Host

from hermes_stacks.backends.cloud import GIB, is_persistent
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import RecordProperty, check, expect, expect_none
from hermes_stacks.proof.cloud_tools import CloudTools, account_of, backend_of, rivals_of
from hermes_stacks.proof.fixtures import excuse
from hermes_stacks.proof.subject import Subject

_NOTICE = timedelta(days=14)


def _in_a_cloud(plan: Plan) -> bool:
    return plan.stack.is_cloud


@check(
    "cloud.credential",
    "The provider accepts the credential that is on the host.",
    "if it is refused, set a new one with `hermes-stacks secret set`, and run `up`",
    when=_in_a_cloud,
)
def credential_works(subject: Subject, record_property: RecordProperty) -> None:
    account = account_of(subject)
    access = account.client.validate()
    remarks, warnings = [access.description], [account.detour]
    if access.expires_at:
        remarks.append(f"expires on {access.expires_at:%Y-%m-%d}")
    if access.expires_within(_NOTICE):
        warnings.append(
            f"The credential expires on {access.expires_at:%Y-%m-%d at %H:%M %Z}. "
            "Replace it with `secret set` and `up`."
        )
    if account.client.has_one_sandbox and not access.scope:
        warnings.append(f"Whether another stack shares the sandbox is unknown: {access.unchecked['scope']}.")
    remarks += access.unchecked.values()
    record_property("remark", "; ".join(remarks))
    if any(warnings):
        record_property("warning", " ".join(filter(None, warnings)))


@check(
    "cloud.precedence",
    "Nothing on the host overrides the stack's credential, or the provider's address.",
    "remove what is named, then run `up`",
    when=_in_a_cloud,
)
def credential_comes_first(subject: Subject) -> None:
    expect_none(rivals_of(subject))


@check(
    "cloud.sdk",
    "Hermes has the provider's SDK.",
    "install Hermes's extra for this provider, or let `install` do it",
    when=_in_a_cloud,
)
def sdk_is_installed(subject: Subject, account: Host, hermes_lacks: str) -> None:
    excuse(subject, hermes_lacks)
    sdk = backend_of(subject.plan).sdk
    probe = f"import importlib.util as u; print(bool(u.find_spec({sdk!r})))"
    if account.run("%s -I -c %s", subject.hermes["python"], probe).stdout.strip() == "True":
        return
    if subject.hermes["source"]:
        pytest.skip("this Hermes manages its own packages; `verify --live` shows whether it has the SDK")
    excuse(subject, f"Hermes's {sdk} extra is not installed")


@check(
    "cloud.resumed",
    "The sandbox that Hermes would resume has the stack's image, size and region.",
    "Daytona keeps a sandbox as it was made: save its files and delete it there, or change the stack back",
    when=lambda plan: plan.stack.backend == "daytona" and is_persistent(plan.stack),
)
def resumed_sandbox_matches(subject: Subject, plan: Plan, record_property: RecordProperty) -> None:
    from hermes_stacks.clouds.daytona import DaytonaClient

    account, terminal = account_of(subject), plan.config["terminal"]
    assert isinstance(account.client, DaytonaClient)
    if not (box := account.client.sandbox_of_task("default")):
        record_property("remark", "there is none yet")
        return
    since = account.evidence(subject.site).since
    if since and box.created_at and box.created_at < since:
        warning = f"{box.name} is older than this stack, so it may be another Hermes's. Both would use it."
        record_property("warning", warning)
    compared = {
        "image": (box.image, terminal["daytona_image"]),
        "cores": (box.cpu, float(terminal["container_cpu"])),
        "GiB of memory": (box.memory, terminal["container_memory"] / GIB),
        "GiB of disk": (box.disk, terminal["container_disk"] / GIB),
        "region": (box.target, account.client.region_id()),
    }
    expect_none(
        [
            f"{what}: {box.name} has {found}, the stack says {wanted}"
            for what, (found, wanted) in compared.items()
            if found and wanted and found != wanted
        ]
    )


@check(
    "cloud.live",
    "Hermes runs a command in a throwaway sandbox at the provider, which is then removed.",
    "run `up`; then look at the image and the account's quota at the provider",
    when=_in_a_cloud,
)
def sandbox_answers(subject: Subject, plan: Plan, hermes_lacks: str, nonce: str) -> None:
    if not subject.request.live:
        pytest.skip(
            "only the credential is proven, and the sandbox was not entered; `verify --live` does, at a cost"
        )
    expect(not hermes_lacks, hermes_lacks)
    with CloudTools(subject) as tools:
        resolved = tools.settings["terminal"]["env_type"]
        expect(resolved == plan.stack.backend, f"Hermes would use the {resolved} backend, so nothing ran")
        answer = tools.run(f"echo {nonce}", past_approvals=True)
        said = str(answer.get("error") or answer.get("output")).strip()
        expect(said == nonce, f"the answer was: {said[:400]}")
        kind = tools.environment()["kind"]
        expect(kind.lower().startswith(backend_of(plan).sdk), f"the command ran in Hermes's {kind}")
