"""Modal, Daytona and Vercel on loopback.

    with FakeDaytona() as fake:
        subprocess.run(..., env=os.environ | fake.environment)  # with the secrets fake.credentials()

`base.Fake` has what all three share. Each adds ways to plant sandboxes and snapshots.
"""

from .base import CASES, Fake
from .daytona import FakeDaytona
from .modal import FakeModal
from .vercel import FakeVercel

FAKES = {fake.backend: fake for fake in (FakeModal, FakeDaytona, FakeVercel)}

__all__ = ["CASES", "FAKES", "Fake", "FakeDaytona", "FakeModal", "FakeVercel"]
