"""The providers' own SDKs, at the versions that Hermes pins, accept the fakes. So does Hermes."""

import json
import subprocess
from pathlib import Path

import pytest

from hermes_stacks.clouds.interface import Removal

from .fakes import CASES, FakeDaytona

pytestmark = pytest.mark.slow

SDK_PYTHON = Path(__file__).parents[2] / ".tools/provider-sdks/bin/python"
# Hermes 0.22.2 pins another Modal than 0.19.0, and the same Daytona.
MODALS = {"1.3.4": {}, "1.5.5": {"PYTHONPATH": str(SDK_PYTHON.parents[2] / "newer-sdks")}}
PROGRAMS = Path(__file__).with_name("sdk_programs")


@pytest.fixture
def run(tmp_path):
    def run(program, fake, environment=None, **given):
        assert SDK_PYTHON.exists(), "The providers' SDKs are not installed; ./scripts/test installs them."
        # The SDKs read files in the home and working directories, so both are empty and nothing is inherited.
        quiet = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "VERCEL_TELEMETRY_DISABLED": "1"}
        finished = subprocess.run(
            [SDK_PYTHON, "-sP", PROGRAMS / program],
            input=json.dumps(given | {case: fake.credentials(case) for case in CASES}),
            env=quiet | fake.environment | fake.credentials("expiring") | (environment or {}),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout.splitlines()[-1])

    return run


@pytest.mark.parametrize("version", MODALS)
def test_modals_sdk(modal, run, connect, version):
    sandboxes = sorted(modal.add_sandbox() for _ in range(5))
    modal.throttle(wait=0.1)
    assert run("use_modal.py", modal, MODALS[version], snapshot=modal.add_snapshot()) == {
        "version": version,
        "sandboxes": sandboxes,
        "environments": ["main", "acme", "neighbour"],
        "token": ["agency", modal.expiry("expiring").timestamp()],
        "invalid": "AuthError",
        "expired": "AuthError",
        "under_scoped": "PermissionDeniedError",
        "no_app": "NotFoundError",
    }
    assert not modal.live_sandboxes | modal.live_snapshots
    theirs = modal.requests[1]
    assert theirs.headers["x-throttle-retry-attempt"] == "1"

    connect(modal, "expiring").validate()
    ours = modal.requests[-1]
    assert (ours.name, ours.arguments) == (theirs.name, theirs.arguments)
    for name in ("x-modal-client-type", "x-modal-token-id", "x-modal-token-secret"):
        assert ours.headers[name] == theirs.headers[name]


def test_daytonas_sdk(daytona, run):
    sandboxes = sorted(daytona.add_sandbox(f"task{number}") for number in range(5))
    daytona.throttle()
    assert run("use_daytona.py", daytona) == {
        "version": "0.155.0",
        "sandboxes": sandboxes,
        "key": [["write:sandboxes", "delete:sandboxes"], daytona.expiry("expiring").timestamp()],
        "regions": ["us", "eu"],
        "invalid": ["DaytonaError", 401],
        "expired": ["DaytonaError", 401],
        "under_scoped": ["DaytonaError", 403],
        "no_sandbox": ["DaytonaNotFoundError", 404],
    }
    assert not daytona.live_sandboxes


def test_vercels_sdk(vercel, run):
    first = vercel.add_snapshot()
    second = vercel.add_snapshot(parent=first)
    third = vercel.add_snapshot(parent=second)
    vercel.add_sandbox()
    vercel.throttle(wait=7)
    assert run("use_vercel.py", vercel) == {
        "version": "0.7.2",
        "sandboxes": sorted(vercel.sandboxes),
        "parents": {first: None, second: first, third: second},
        "throttled": ["SandboxRateLimitError", 7],
        **{case: ["SandboxPermissionError", None] for case in ("invalid", "expired", "under_scoped")},
    }
    assert not vercel.live_sandboxes | vercel.live_snapshots


@pytest.mark.parametrize(("crash", "removal"), [(False, Removal.ALREADY_GONE), (True, Removal.REMOVED)])
def test_real_hermes_works_in_a_throwaway_that_is_gone_afterwards(run, connect, tmp_path, crash, removal):
    skill = tmp_path / ".hermes/skills/greet/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("uploaded by Hermes")
    terminal = {"TERMINAL_ENV": "daytona", "TERMINAL_CONTAINER_PERSISTENT": "false", "TERMINAL_CWD": "/"}
    with FakeDaytona(also_on="127.0.0.2") as daytona:
        own, client = daytona.add_sandbox("default", state="stopped"), connect(daytona)
        throwaway = client.begin_throwaway()
        result = run(
            "use_hermes.py",
            daytona,
            daytona.host_environment | terminal | {"HERMES_DISABLE_LAZY_INSTALLS": "1"},
            task_id=throwaway.task_id,
            command="echo $DAYTONA_SANDBOX_ID; cat ~/.hermes/skills/greet/SKILL.md; exit 3",
            crash=crash,
        )
        (made,) = daytona.sandboxes.keys() - {own}
        assert (result["output"], result["exit_code"]) == (f"{made}\nuploaded by Hermes", 3)
        assert client.end_throwaway(throwaway) is removal
        assert daytona.live_sandboxes == {own}
        assert not [
            request for request in daytona.requests if own in request.name or "default" in request.name
        ]
