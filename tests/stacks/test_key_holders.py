"""Stacks whose key is not ours to keep: in a real Vault, and in a fake of Pulumi Cloud."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import Project
from tests.support.pulumi_cloud import pulumi_cloud

pytestmark = pytest.mark.slow

LOCAL = {"backend": "local", "host": {"address": "local", "sudo": False}}


@pytest.fixture
def vault(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    url = f"http://{address}"
    environment = os.environ | {"HOME": str(tmp_path), "VAULT_ADDR": url, "VAULT_TOKEN": "test"}
    command = ["vault", "server", "-dev", "-dev-root-token-id=test", f"-dev-listen-address={address}"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Root Token" in line for line in server.stdout)
            for step in ("secrets enable transit", "write -f transit/keys/hermes"):
                subprocess.run(["vault", *step.split()], env=environment, check=True)
            yield {"VAULT_SERVER_URL": url, "VAULT_SERVER_TOKEN": "test"}
        finally:
            server.kill()


def key_lines(stack):
    return {key: value for key, value in yaml.safe_load(stack.file.read_text()).items() if key != "config"}


def test_a_vault_stack_never_loses_its_key(project, vault):
    project.environment |= vault
    stack = project.stack("safe", LOCAL)
    stack.file.write_text("secretsprovider: hashivault://hermes\n" + stack.file.read_text())
    stack.set_secret("TOKEN", "SeCrEt")
    key = key_lines(stack)
    assert set(key) == {"secretsprovider", "encryptedkey"}
    assert not (project.root / ".keys").exists()

    project.environment["PULUMI_CONFIG_PASSPHRASE"] = "of another stack"
    stack.set_secret("OTHER", "SeCrEt 2")
    assert key_lines(stack) == key
    # As in a colleague's fresh clone, each of these is the first to make the stack.
    for command in ("env safe", "secret get safe OTHER", "up safe --yes"):
        shutil.rmtree(project.root / ".state")
        project.cli(*command.split())
        assert key_lines(stack) == key
    assert 'TOKEN="SeCrEt"' in Path(project.environment["HOME"], ".hermes/profiles/safe/.env").read_text()

    shutil.rmtree(project.root / ".state")
    project.environment["VAULT_SERVER_TOKEN"] = "revoked"
    assert "permission denied" in stack.up(expect=1)["error"]
    assert key_lines(stack) == key


@pytest.fixture
def cloud():
    with pulumi_cloud() as started:
        yield started


def cloud_stack(cloud, folder, organization):
    (home := folder / organization).mkdir()
    login = {"PULUMI_BACKEND_URL": cloud.url, "PULUMI_ACCESS_TOKEN": organization}
    return Project(home / "ops", HOME=str(home), **login).stack("acme", LOCAL, {"TOKEN": "SeCrEt"})


def origin_of(stack):
    (record,) = Path(stack.project.environment["HOME"]).rglob("claim.json")
    return json.loads(record.read_text())["origin"]


def test_pulumi_cloud_has_namesakes_told_apart_and_locks_released(cloud, tmp_path):
    ours, theirs = (cloud_stack(cloud, tmp_path, organization) for organization in ("north", "south"))
    assert key_lines(ours) == {}
    assert not (ours.project.root / ".keys").exists()
    ours.project.cli("recover", "acme", "--yes")  # never updated

    cloud.stacks["north/ops/acme"]["locked"] = True
    assert "hermes-stacks recover acme --up" in ours.up(expect=1)["error"]
    ours.project.cli("recover", "acme", "--yes", "--up")
    ours.project.cli("recover", "acme", "--yes")  # not locked

    theirs.up()
    assert "" != origin_of(ours) != origin_of(theirs) != ""
