import pytest

from hermes_stacks.clouds import client_for
from hermes_stacks.clouds.retries import Options

from .fakes import FAKES, FakeDaytona, FakeModal, FakeVercel

ENDPOINTS = ("MODAL_SERVER_URL", "DAYTONA_API_URL", "HERMES_STACKS_VERCEL_API_URL")


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """A test that forgets its fake gets an address that is refused before anything is sent."""
    for name in ENDPOINTS:
        monkeypatch.setenv(name, "no-fake-was-started")


@pytest.fixture(params=FAKES)
def fake(request):
    with FAKES[request.param]() as started:
        yield started


@pytest.fixture
def modal():
    with FakeModal() as started:
        yield started


@pytest.fixture
def daytona():
    with FakeDaytona() as started:
        yield started


@pytest.fixture
def vercel():
    with FakeVercel() as started:
        yield started


@pytest.fixture
def pauses():
    """The pauses that clients asked for; none is really made."""
    return []


@pytest.fixture
def connect(monkeypatch, pauses):
    def connect(fake, case="valid", **changes):
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        return client_for(fake.backend, fake.credentials(case) | changes, Options(sleep=pauses.append))

    return connect
