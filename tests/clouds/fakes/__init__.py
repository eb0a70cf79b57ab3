"""Modal, Daytona and Vercel on loopback.

    with FakeDaytona() as fake:
        subprocess.run(..., env=os.environ | fake.environment)  # with the secrets fake.credentials()

`base.Fake` has what all three share. Each adds ways to plant sandboxes and snapshots.
"""

from tests.clouds.fakes.base import CASES, Fake
from tests.clouds.fakes.daytona import FakeDaytona
from tests.clouds.fakes.modal import FakeModal
from tests.clouds.fakes.vercel import FakeVercel

FAKES = {fake.backend: fake for fake in (FakeModal, FakeDaytona, FakeVercel)}

__all__ = ["CASES", "FAKES", "Fake", "FakeDaytona", "FakeModal", "FakeVercel"]
