import pytest

from hermes_stacks.clouds.errors import NotOursError
from hermes_stacks.clouds.interface import Removal, Throwaway

from .fakes.rest import Reply


def start_sandbox(fake, throwaway):
    return fake.add_sandbox(throwaway.task_id) if fake.backend == "daytona" else fake.add_sandbox()


def test_a_forgotten_throwaway_is_removed_and_the_clients_own_stays(fake, connect):
    own, client = fake.add_sandbox(), connect(fake)
    throwaway = client.begin_throwaway()
    sandbox, started_meanwhile = start_sandbox(fake, throwaway), fake.add_sandbox()
    assert client.end_throwaway(throwaway, sandbox) is Removal.REMOVED
    assert client.end_throwaway(throwaway, sandbox) is Removal.ALREADY_GONE
    assert fake.live_sandboxes == {own, started_meanwhile}
    assert len(fake.writes) == 1


def test_a_throwaway_that_never_started_is_gone(fake, connect):
    fake.add_sandbox()
    client = connect(fake)
    assert client.end_throwaway(client.begin_throwaway()) is Removal.ALREADY_GONE
    assert not fake.writes


def test_the_clients_own_sandbox_cannot_pass_for_a_throwaway(fake, connect):
    own, client = fake.add_sandbox(), connect(fake)
    with pytest.raises(NotOursError, match="existed before"):
        client.end_throwaway(client.begin_throwaway(), own)
    with pytest.raises(NotOursError, match="task id"):
        client.end_throwaway(Throwaway("default"), own)
    assert not fake.writes


@pytest.mark.parametrize("fake", ["modal", "vercel_sandbox"], indirect=True)
def test_an_unnamed_sandbox_is_not_guessed_at(fake, connect):
    client = connect(fake)
    throwaway = client.begin_throwaway()
    fake.add_sandbox()
    assert client.end_throwaway(throwaway) is Removal.UNCONFIRMED
    assert not fake.writes


def test_daytona_goes_by_the_task_id_even_when_its_list_lags(daytona, connect):
    client = connect(daytona)
    throwaway = client.begin_throwaway()
    start_sandbox(daytona, throwaway)
    own = daytona.add_sandbox("default")
    daytona.overrides["GET /api/sandbox"] = Reply({"items": [], "nextCursor": None})
    assert client.end_throwaway(throwaway, own) is Removal.REMOVED
    assert daytona.live_sandboxes == {own}


def test_a_removal_that_does_not_show_is_unconfirmed(vercel, connect):
    client = connect(vercel)
    throwaway = client.begin_throwaway()
    sandbox = vercel.add_sandbox()
    vercel.overrides[f"POST /v1/sandboxes/{sandbox}/stop"] = Reply({})
    assert client.end_throwaway(throwaway, sandbox) is Removal.UNCONFIRMED
