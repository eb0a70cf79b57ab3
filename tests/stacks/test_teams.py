"""Two checkouts that share state and locks on a real S3-compatible server."""

import shutil
import subprocess

import pytest

from tests.support import Project, Stack
from tests.support.project import COMMAND
from tests.support.s3 import KEYS, s3_server

pytestmark = pytest.mark.lab  # for its closed loopback


@pytest.fixture
def bucket(tmp_path):
    with s3_server(tmp_path, "127.0.0.1", 18333, "state") as endpoint:
        yield f"s3://state?endpoint={endpoint}&disableSSL=true&s3ForcePathStyle=true&region=us-east-1"


def test_two_checkouts_share_one_state_and_its_lock(bucket, tmp_path):
    (tmp_path / "home").mkdir()
    environment = {
        "HOME": str(tmp_path / "home"),
        "PULUMI_BACKEND_URL": bucket,
        "PULUMI_CONFIG_PASSPHRASE": "team",
    }
    environment |= KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}
    first, second = (Project(tmp_path / name / "ops", **environment) for name in ("first", "second"))
    ours, theirs = first.stack("shared", {"backend": "local"}, {"TOKEN": "SeCrEt"}), Stack(second, "shared")
    shutil.copy(ours.file, theirs.file)

    command = [COMMAND, "up", "shared", "--yes"]
    with subprocess.Popen(
        command, cwd=first.root, env=first.environment, stderr=subprocess.PIPE, text=True
    ) as running:
        assert any("Connecting" in line for line in running.stderr)
        engine = subprocess.check_output(["pgrep", "-P", str(running.pid)], text=True).strip()
        subprocess.run(
            ["kill", "-STOP", engine], check=True
        )  # so that it holds the lock for as long as we need
        try:
            assert "locked" in theirs.up(expect=1)["error"]
        finally:
            subprocess.run(["kill", "-CONT", engine], check=True)
        running.communicate()
    assert running.returncode == 0

    assert theirs.changed_by_up() == set()
    assert theirs.destroy()["changes"]
    assert ours.destroy()["changes"] == []
    assert not [
        path for project in (first, second) for path in (".state", ".keys") if (project.root / path).exists()
    ]
