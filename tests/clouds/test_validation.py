from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from hermes_stacks.clouds.errors import RefusedError

from .fakes.rest import Reply


def test_a_good_credential_is_proven_without_writing(fake, connect):
    access = connect(fake).validate()
    assert "acme" in access.scope
    assert "acme" in access.description
    assert access.expires_at is None
    assert fake.requests
    assert not fake.writes
    assert fake.tokens["valid"] not in repr(access)


def test_only_vercel_leaves_permissions_unproven(fake, connect):
    expected = {"permissions"} if fake.backend == "vercel_sandbox" else set()
    assert set(connect(fake).validate().unchecked) == expected


@pytest.mark.parametrize(("case", "soon"), [("expiring", True), ("rotated", False)])
def test_the_expiry_is_reported(fake, connect, case, soon):
    access = connect(fake, case).validate()
    assert access.expires_at == fake.expiry(case)
    assert access.expires_within(timedelta(days=14)) is soon


@pytest.mark.parametrize("case", ["invalid", "expired"])
def test_a_bad_credential_is_refused_after_one_request(fake, connect, case):
    with pytest.raises(RefusedError, match="wrong, expired or revoked"):
        connect(fake, case).validate()
    assert len(fake.requests) == 1


def test_an_under_scoped_credential_is_told_what_it_needs(fake, connect):
    with pytest.raises(RefusedError, match=r"contributor|write:sandboxes and delete:sandboxes|scope covers"):
        connect(fake, "under_scoped").validate()


def test_different_credentials_for_one_scope_are_caught(fake, connect):
    ours, rotated, neighbour = (connect(fake, case).validate() for case in ("valid", "rotated", "neighbour"))
    assert ours.scope == rotated.scope != neighbour.scope


def test_threads_do_not_mix_credentials_up(fake, connect):
    cases = ["valid", "neighbour"] * 4
    clients = {case: connect(fake, case) for case in cases}
    with ThreadPoolExecutor(8) as pool:
        scopes = list(pool.map(lambda case: clients[case].validate().scope, cases))
    assert ["neighbour" in scope for scope in scopes] == [False, True] * 4


def test_an_older_daytona_reveals_the_organization_only_through_a_sandbox(daytona, connect):
    daytona.names_organization = False
    access = connect(daytona).validate()
    assert (access.scope, set(access.unchecked)) == (None, {"scope"})
    daytona.add_sandbox()
    assert connect(daytona).validate().scope == "org-acme"


def test_a_daytona_region_must_exist(daytona, connect):
    assert connect(daytona, DAYTONA_TARGET="eu").validate().scope == "org-acme"
    with pytest.raises(RefusedError, match="region` to one of: eu, us"):
        connect(daytona, DAYTONA_TARGET="mars").validate()


def test_a_modal_environment_must_exist(modal, connect):
    with pytest.raises(RefusedError, match="environment` to one of: acme, main, neighbour"):
        connect(modal, MODAL_ENVIRONMENT="typo").validate()


def test_naming_no_modal_environment_means_the_default_one(modal, connect):
    unnamed, named = (connect(modal, MODAL_ENVIRONMENT=name).validate() for name in ("", "main"))
    assert unnamed.scope == named.scope is not None


def test_what_modal_does_not_tell_is_unchecked(modal, connect):
    modal.tells_roles = False
    assert set(connect(modal).validate().unchecked) == {"permissions"}
    modal.denied = {"EnvironmentList"}
    assert set(connect(modal).validate().unchecked) == {"permissions", "scope"}


def test_a_modal_token_that_may_not_see_the_app_is_refused(modal, connect):
    modal.denied = {"EnvironmentList", "AppGetOrCreate"}
    with pytest.raises(RefusedError, match="contributor"):
        connect(modal).validate()


@pytest.mark.parametrize("name", ["VERCEL_PROJECT_ID", "VERCEL_TEAM_ID"])
def test_a_wrong_vercel_project_or_team_is_refused(vercel, connect, name):
    with pytest.raises(RefusedError, match=name):
        connect(vercel, **{name: "wrong"}).validate()


def test_an_empty_list_does_not_prove_a_vercel_project(vercel, connect):
    vercel.overrides["GET /v1/sandboxes"] = Reply({"sandboxes": [], "pagination": {"count": 0}})
    with pytest.raises(RefusedError, match="no such project"):
        connect(vercel, VERCEL_PROJECT_ID="prj_typo").validate()


def test_a_narrow_vercel_token_works_with_less_proven(vercel, connect):
    vercel.project_tokens = True
    vercel.overrides["GET /v9/projects/prj_acme"] = Reply({"error": {"code": "forbidden"}}, 403)
    access = connect(vercel, "expiring").validate()
    assert (access.scope, access.expires_at) == ("prj_acme", None)
    assert set(access.unchecked) == {"permissions", "expiry", "scope"}
