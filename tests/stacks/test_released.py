"""What each release stored opens whole. Never edit a sample: add one, with tests/fixtures/record.py."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.fixtures.record import RELEASED, SECRET, STATE, the_same_machine
from tests.support import Stack

pytestmark = pytest.mark.lab

GENERATIONS = {"0.1.0": [], "0.2.0": [1, 2]}  # that each sample's host has


def install_sample(sample, project, host):
    stack = Stack(project, "kept")
    places = {stack.file.name: stack.file, "kept.key": ".keys/kept.key", "state.json": STATE}
    for name, place in places.items():
        (project.root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample / name, project.root / place)
    (project.root / ".state/.pulumi/meta.yaml").write_text("version: 1\n")
    account = f"-c 'hermes-stacks project/kept' -d {stack.data}/account -s /usr/sbin/nologin -p '*'"
    host.run(f"useradd {account} {stack.account}")
    with (sample / "host.tar.gz").open("rb") as archive:
        subprocess.run(["ssh", host.name, "sudo", "tar", "-xzP"], stdin=archive, check=True)
    return stack


def design_in_force(host, stack):
    """All that says how Hermes is confined, which the samples' own settings do not change."""
    record = json.loads(host.run(f"cat {stack.policy}/current/record.json").stdout)
    return record["format"], record["plan"]["roles"], host.run(f"cat {stack.policy}/enter.json").stdout


@contextmanager
def a_role_named(host, stack, name):
    path = f"{stack.policy}/current/record.json"
    record = json.loads(sound := host.run(f"cat {path}").stdout)
    record["prepared"]["applied"][0]["role"] = {"name": name}
    host.run(f"cat > {path}", stdin=json.dumps(record))
    yield
    host.run(f"cat > {path}", stdin=sound)


@pytest.mark.parametrize("sample", sorted(RELEASED.iterdir()), ids=lambda sample: sample.name)
def test_a_released_stack_carries_on(project, sample):
    with the_same_machine() as host:
        stack = install_sample(sample, project, host)
        kept = GENERATIONS[sample.name]
        for command in ("status kept", "verify kept", "chat kept -q hello", "run kept -- true"):
            said = project.cli(*command.split(), expect=1).text
            assert "an earlier hermes-stacks" in said
            assert "hermes-stacks up kept" in said
        if kept:
            assert "an earlier hermes-stacks" in project.cli("drift", "kept", "--deep", expect=3).text
        stack.change(timeout="4m")
        result = stack.up()
        changes = {change["resource"]: change["operation"] for change in result["changes"]}
        assert (changes["Generation kept"], result["generation"]) == ("update", len(kept) + 1)
        assert not {"create", "replace"} & set(changes.values())
        assert f'TOKEN="{SECRET}"' in host.run(f"cat {stack.home}/.env").stdout

        files = f"{stack.workspace}/note {stack.home}/memories/MEMORY.md"
        assert host.run(f"cat {files} && rm {files}").stdout == "kept\ntea\n"
        project.cli("restore", "kept", sample / "backup.tar")
        assert host.run(f"cat {files}").stdout == "kept\ntea\n"

        todays = design_in_force(host, stack)
        for number in kept:
            project.cli("rollback", "kept", "--to", number, "--yes")
            assert host.run(f"readlink {stack.policy}/current").stdout.endswith(f"/{number}\n")
            assert design_in_force(host, stack) == todays

        if kept:
            with a_role_named(host, stack, f"{{{{ lookup('pipe', 'touch {project.root}/ran') }}}}x"):
                for command in ("drift kept --deep", "rollback kept --to 1 --yes"):
                    assert "refused as a damaged record" in project.cli(*command.split(), expect=1).text
            assert not (project.root / "ran").exists()

        stack.destroy()
        assert host.run(f"ls {stack.home}/.env", check=False).returncode
