import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from hermes_stacks.clouds.errors import CloudError, NotOursError, RefusedError, ThrottledError
from hermes_stacks.clouds.interface import Evidence

from .fakes.rest import Reply

DAY = timedelta(days=1)
LAST_WEEK = datetime.now(UTC) - 7 * DAY
DEDICATED = Evidence(since=LAST_WEEK, dedicated=True)


def ownership(client, evidence):
    return {leftover.id: leftover.ours for leftover in client.leftovers(evidence)}


def recording(client, *ids, since=None):
    store = {f"direct:task{number}": id_ for number, id_ in enumerate(ids)}
    return Evidence({client.evidence_files[0]: json.dumps(store)}, since)


def test_an_unused_account_has_no_leftovers(fake, connect):
    assert connect(fake).leftovers(DEDICATED) == []


def test_every_page_is_listed_and_nothing_of_a_neighbours(fake, connect):
    ids = [fake.add_sandbox() for _ in range(5)]
    fake.add_sandbox(case="neighbour")
    assert sorted(leftover.id for leftover in connect(fake).leftovers(Evidence())) == sorted(ids)
    assert not fake.writes


@pytest.mark.parametrize("evidence", [Evidence(), Evidence(since=LAST_WEEK), Evidence(dedicated=True)])
def test_a_sandbox_that_anyone_could_have_made_is_not_deleted(fake, connect, evidence):
    fake.add_sandbox()
    (leftover,) = connect(fake).leftovers(evidence)
    with pytest.raises(NotOursError, match=leftover.reason):
        connect(fake).delete(leftover)
    assert not fake.writes


def test_a_dedicated_scope_proves_only_what_came_after_the_stack(fake, connect):
    old, new = fake.add_sandbox(age=30 * DAY), fake.add_sandbox()
    assert ownership(connect(fake), DEDICATED) == {old: False, new: True}


def test_a_beginning_without_a_time_zone_is_refused():
    with pytest.raises(ValueError, match="time zone"):
        Evidence(since=datetime(2026, 1, 1))


def test_deleting_twice_is_fine_and_touches_nothing_else(fake, connect):
    old, new = fake.add_sandbox(age=30 * DAY), fake.add_sandbox()
    client = connect(fake)
    leftover = next(leftover for leftover in client.leftovers(DEDICATED) if leftover.id == new)
    client.delete(leftover)
    client.delete(leftover)
    assert fake.live_sandboxes == {old}
    assert ownership(client, DEDICATED) == {old: False}


def test_a_delete_that_cannot_be_done_is_an_error(fake, connect):
    fake.add_sandbox()
    (leftover,) = connect(fake).leftovers(DEDICATED)
    with pytest.raises(RefusedError):
        connect(fake, "under_scoped").delete(leftover)
    with pytest.raises(NotOursError, match="belongs to elsewhere"):
        connect(fake).delete(replace(leftover, backend="elsewhere"))
    assert fake.live_sandboxes == {leftover.id}


@pytest.mark.parametrize("fake", ["modal", "vercel_sandbox"], indirect=True)
def test_only_the_recorded_snapshot_is_purged(fake, connect):
    ours, theirs = fake.add_snapshot(), fake.add_snapshot()
    client = connect(fake)
    evidence = recording(client, ours, "im-longgone", "../../v9/projects/prj_acme", 7)
    (leftover,) = [leftover for leftover in client.leftovers(evidence) if leftover.ours]
    client.delete(leftover)
    client.delete(leftover)
    assert fake.live_snapshots == {theirs}
    assert ours not in ownership(client, evidence)


@pytest.mark.parametrize("fake", ["modal", "vercel_sandbox"], indirect=True)
def test_a_damaged_record_proves_nothing(fake, connect):
    snapshot, client = fake.add_snapshot(), connect(fake)
    for content in ("", "{", json.dumps([snapshot]), b"\xff\xfe\xfd", "[" * 100_000):
        assert not any(ownership(client, Evidence({client.evidence_files[0]: content})).values())


@pytest.mark.parametrize("name", ["", "main"])
def test_modals_default_environment_is_never_dedicated(modal, connect, name):
    sandbox = modal.add_sandbox(environment="main")
    assert ownership(connect(modal, MODAL_ENVIRONMENT=name), DEDICATED) == {sandbox: False}


def test_a_modal_image_that_the_token_may_not_see_is_not_ours(modal, connect):
    image, client = modal.add_snapshot(), connect(modal)
    modal.denied = {"ImageFromId"}
    assert ownership(client, recording(client, image)) == {image: False}


def test_superseded_vercel_snapshots_are_traced_back_to_the_stacks_beginning(vercel, connect):
    inherited = vercel.add_snapshot(age=30 * DAY)
    first = vercel.add_snapshot(age=3 * DAY, parent=inherited)
    second = vercel.add_snapshot(age=2 * DAY, parent=first)
    latest = vercel.add_snapshot(age=DAY, parent=second)
    fork, visitor = vercel.add_snapshot(parent=first), vercel.add_sandbox(restored_from=latest)
    client = connect(vercel)
    verdicts = ownership(client, recording(client, latest, since=LAST_WEEK))
    assert [id_ for id_, ours in verdicts.items() if ours] == [first, second, latest]
    assert {id_ for id_, ours in verdicts.items() if not ours} == {inherited, fork, visitor}
    undated = ownership(client, recording(client, latest))
    assert [id_ for id_, ours in undated.items() if ours] == [latest]


def test_a_copied_home_does_not_own_the_originals_vercel_snapshot(vercel, connect):
    original, client = vercel.add_snapshot(age=30 * DAY), connect(vercel)
    assert ownership(client, recording(client, original, since=LAST_WEEK)) == {original: False}


def test_a_vercel_delete_that_did_not_happen_is_an_error(vercel, connect):
    snapshot = vercel.add_snapshot()
    vercel.overrides[f"DELETE /v1/sandboxes/snapshots/{snapshot}"] = Reply({}, 400)
    (leftover,) = connect(vercel).leftovers(DEDICATED)
    with pytest.raises(CloudError, match="HTTP 400"):
        connect(vercel).delete(leftover)


def test_daytona_lists_stopped_sandboxes_and_only_hermess(daytona, connect):
    stopped = daytona.add_sandbox(state="stopped")
    daytona.add_sandbox(name="hermes-lookalike", labels={})
    daytona.add_sandbox("leaving", state="destroying")
    assert ownership(connect(daytona), DEDICATED) == {stopped: True}


def test_a_busy_daytona_sandbox_is_waited_for_but_not_for_ever(daytona, connect):
    daytona.add_sandbox()
    (leftover,) = connect(daytona).leftovers(DEDICATED)
    daytona.busy_deletes = 6
    with pytest.raises(ThrottledError, match="busy"):
        connect(daytona).delete(leftover)
    connect(daytona).delete(leftover)
    assert not daytona.live_sandboxes


def test_a_daytona_sandbox_already_on_its_way_out_needs_no_waiting(daytona, connect, pauses):
    sandbox = daytona.add_sandbox()
    (leftover,) = connect(daytona).leftovers(DEDICATED)
    daytona.sandboxes[sandbox]["state"] = "destroying"
    connect(daytona).delete(leftover)
    assert pauses == []
