"""The roles are an Ansible collection."""

import json
import os
import subprocess
import tarfile
from importlib.metadata import version

import pytest

from hermes_stacks.assets import ROLES


@pytest.mark.slow
def test_the_collection_builds_and_installs_with_every_role_and_nothing_else(tmp_path):
    environment = os.environ | {"ANSIBLE_HOME": str(tmp_path / "home"), "LC_ALL": "C.UTF-8"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, input="", text=True)

    run("ansible-galaxy", "collection", "build", ROLES.parent)
    built = tmp_path / f"hermes_stacks-host-{version('hermes-stacks')}.tar.gz"
    with tarfile.open(built) as archive:
        tops = {name.partition("/")[0] for name in archive.getnames()}
    assert tops == {"MANIFEST.json", "FILES.json", "LICENSE", "meta", "roles"}

    run("ansible-galaxy", "collection", "install", "--offline", built)
    listed = json.loads(run("ansible-doc", "--type=role", "--list", "--json", "hermes_stacks.host"))
    assert set(listed) == {f"hermes_stacks.host.{role.name}" for role in ROLES.glob("hermes_*")}
