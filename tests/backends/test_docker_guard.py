"""The guard's verdict on arguments. tests/stacks/test_docker.py has it in front of a real engine."""

import os

import pytest

from hermes_stacks.onhost.scripts.docker_guard import Guard
from hermes_stacks.plan.planner import make_plan
from tests.support.offline import secrets


@pytest.fixture
def guard(load, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.env").write_text('S="x\\"y SeCrEt"\n')
    values = {
        "backend": "docker",
        "home": str(tmp_path / "home"),
        "env": {"T": {"secret": "S"}},
        "secrets": secrets("S"),
    }
    return Guard(make_plan(load(values)).policy_files["docker.json"]["data"])


def test_the_stacks_limits_replace_whatever_hermes_asks_for(guard):
    arguments = guard.run_arguments(
        ["-d", "--cap-add", "SYS_ADMIN", "--pids-limit", "9", "--tmpfs", "/tmp:size=9g", "image", "sleep"]
    )
    assert not {"SYS_ADMIN", "9", "/tmp:size=9g"} & set(arguments)
    assert {"--pids-limit=512", "--memory=2048m"} <= set(arguments)
    assert arguments[-2:] == ["image", "sleep"]


def test_a_secret_goes_by_the_environment(guard):
    assert "SeCrEt" not in " ".join(guard.run_arguments(["image"]))
    assert os.environ["T"] == 'x"y SeCrEt'


@pytest.mark.parametrize(
    "flags",
    [
        "--privileged",
        "--pid=host",
        "-v /etc:/etc",
        "-v /:/host:ro",
        "-v HOME:/h:ro",
        "-v HOME/auth.json:/root/.hermes/a:ro",
        "-v /etc:/root/.hermes/e:ro",
        "-v HOME/.env:/e:ro",
    ],
)
def test_what_would_undo_the_sandbox_is_refused(guard, flags):
    with pytest.raises(SystemExit, match="125"):
        guard.run_arguments([*flags.replace("HOME", str(guard.home)).split(), "image"])


@pytest.mark.parametrize(
    ("version", "network"), [("3.4.4", "slirp4netns"), ("5.8.1", "slirp4netns"), ("6.0.0-dev", "pasta")]
)
def test_podmans_network_follows_its_version(load, monkeypatch, version, network):
    monkeypatch.setattr("subprocess.check_output", lambda *_, **__: f"podman version {version}\n")
    plan = make_plan(load({"backend": "docker", "docker": {"runtime": "podman"}}))
    arguments = Guard(plan.policy_files["docker.json"]["data"]).run_arguments(["image"])
    assert [word for word in arguments if word.startswith("--network")] == [f"--network={network}"]
