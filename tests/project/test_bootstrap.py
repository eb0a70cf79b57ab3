"""./hermes-stacks where it cannot go on. tests/stacks/test_checkout.py has it working."""

import runpy
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.fixture
def bootstrap():
    return runpy.run_path(str(ROOT / "hermes-stacks"))


@pytest.mark.parametrize(
    ("platform", "release", "user", "advice"),
    [
        ("darwin", "", 501, "`brew install python@3.13`"),
        ("linux", 'ID="rocky"\nPLATFORM_ID="platform:el9"\n', 0, "`dnf install python3.12`"),
        (
            "linux",
            "ID=ubuntu\nUBUNTU_CODENAME=jammy\n",
            1000,
            "`sudo apt install python3.11 python3.11-venv`",
        ),
        ("linux", "ID=debian\nVERSION_CODENAME=bullseye\n", 0, "`uv python install 3.13`"),
    ],
)
def test_an_old_python_is_told_how_to_get_a_newer(bootstrap, tmp_path, platform, release, user, advice):
    check, release_file = bootstrap["use_a_recent_python"], tmp_path / "os-release"
    if release:
        release_file.write_text(release)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(check.__globals__, "OS_RELEASE", release_file)
        patch.setenv("PATH", str(tmp_path))
        patch.setattr("os.getuid", lambda: user)
        patch.setattr(sys, "platform", platform)
        patch.setattr(sys, "version_info", (3, 9, 6))
        with pytest.raises(SystemExit) as stopped:
            check()
    assert advice in str(stopped.value)


@pytest.mark.parametrize("machine", ["x86_64", "arm64"])
def test_only_an_intel_mac_is_held_to_the_last_wheels_for_it(machine):
    pins = map(Requirement, (ROOT / "requirements/runtime.txt").read_text().splitlines())
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    chosen = {pin.name: str(pin.specifier) for pin in pins if not pin.marker or pin.marker.evaluate(mac)}
    held = [chosen["bcrypt"] == "==5.0.0", chosen["cryptography"] == "==48.0.1"]
    assert held == [machine == "x86_64"] * 2
