"""Installers that fail. One that works is `provide_engine`, which every run of the tests relies on."""

import pytest
import yaml

from hermes_stacks.assets import TEMPLATES
from hermes_stacks.errors import StackError
from hermes_stacks.project.engine import CONDA_VERSION, INSTALLER_VERSION, own_engine

FAILS_HALFWAY = """#!/bin/sh
/bin/mkdir -p "{root}/.tools/pulumi/bin"
: > "{root}/.tools/pulumi/bin/pulumi"
echo "asked for $*"
echo "no room" >&2
exit 1
"""


@pytest.mark.parametrize(
    ("program", "pin"),
    [("conda", f"pulumi-core=={CONDA_VERSION}"), ("install.sh", f"--version {INSTALLER_VERSION}")],
)
def test_a_failed_installer_is_quoted_and_leaves_no_engine(tmp_path, monkeypatch, program, pin):
    installer = tmp_path / program
    installer.write_text(FAILS_HALFWAY.format(root=tmp_path))
    installer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: installer.open("rb"))
    with pytest.raises(StackError, match="no room") as failure:
        own_engine(tmp_path)
    assert pin in str(failure.value)
    assert not (tmp_path / ".tools/pulumi").exists()


def test_the_workflow_pins_the_same_engine_and_keeps_secrets_from_branches():
    workflow = yaml.safe_load((TEMPLATES / "workflows/hermes-stacks.yml").read_text())
    for job in map(workflow["jobs"].pop, ("stack", "promoted")):
        (engine,) = (step for step in job["steps"] if step.get("uses", "").startswith("pulumi/"))
        assert engine["with"] == {"pulumi-version": INSTALLER_VERSION}
        assert job["if"].endswith("&& github.ref == 'refs/heads/main'")
    assert "secrets." not in str(workflow)
