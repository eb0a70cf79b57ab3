"""The patches for tools, jobs and sidecars, in the real Hermes 0.19. test_newer_hermes.py has 0.22."""

import subprocess
from pathlib import Path

import pytest

from tests.support.patched_hermes import trial_script

PYTHON = Path(__file__).parents[2] / ".tools/provider-sdks/bin/python"


@pytest.mark.slow
def test_the_agent_is_held_to_its_stack(load):
    script = trial_script(load, PYTHON, "0.19.0")
    done = subprocess.run(["bash"], input=script, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
