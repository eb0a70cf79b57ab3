"""Which stacks need their place at a provider for themselves."""

from hermes_stacks.clouds.account import CloudAccount
from hermes_stacks.resources.credential import CredentialProvider


def test_only_daytona_is_exclusive_unasked(fake, monkeypatch):
    monkeypatch.setenv(*next(iter(fake.environment.items())))
    account = CloudAccount(fake.backend, fake.credentials())
    access = account.client.validate()
    assert bool(account.exclusive_scopes(access, exclusive=False)) == (fake.backend == "daytona")
    assert "acme" in account.exclusive_scopes(access, exclusive=True)[0]


def test_an_organization_that_an_older_daytona_names_later_is_drift(daytona, monkeypatch):
    monkeypatch.setenv(*next(iter(daytona.environment.items())))
    daytona.names_organization = False
    state = {"backend": "daytona", "variables": {}, "secrets": daytona.credentials()}
    state |= {"exclusive": False, "exclusive_scopes": []}
    assert not CredentialProvider().observe(state)
    daytona.add_sandbox()
    assert "org-acme" in CredentialProvider().observe(state)["drift"]["the credential"]
