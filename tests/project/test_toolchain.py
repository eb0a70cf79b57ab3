"""Which Python the engine runs, also inside a repository that uses uv or Poetry."""

import os
import subprocess
import sys

import pytest
import yaml

from hermes_stacks.project.scaffold import init_project
from hermes_stacks.project.toolchain import keep_to_pip, python_variables
from tests.support import Project

RELEASED = """name: "ops"
runtime: python
stackConfigDir: stacks
options:
  refresh: always  # so that `preview` finds drift and `up` repairs it
"""


def settings(root):
    return yaml.safe_load((root / "Pulumi.yaml").read_text())


@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock"])
def test_an_earlier_project_is_given_the_toolchain_only_below_a_lock(tmp_path, capsys, lock):
    root = init_project(tmp_path / "deep/ops").root
    as_new = settings(root)
    assert as_new["runtime"]["options"] == {"toolchain": "pip"}
    (root / "Pulumi.yaml").write_text(RELEASED)
    keep_to_pip(root)
    assert (root / "Pulumi.yaml").read_text() == RELEASED

    (tmp_path / lock).touch()
    keep_to_pip(root)
    keep_to_pip(root)
    assert settings(root) == as_new
    assert "# so that" in (root / "Pulumi.yaml").read_text()
    assert capsys.readouterr().err.count("toolchain: pip") == 1


@pytest.mark.parametrize(("options", "warned"), [("{toolchain: uv}", False), ("{virtualenv: venv}", True)])
def test_a_runtime_of_the_users_own_is_left_alone(tmp_path, capsys, options, warned):
    text = f"name: ops\nruntime:\n  name: python\n  options: {options}\n"
    (tmp_path / "Pulumi.yaml").write_text(text)
    (tmp_path / "uv.lock").touch()
    keep_to_pip(tmp_path)
    assert (tmp_path / "Pulumi.yaml").read_text() == text
    assert ("runtime.options.toolchain" in capsys.readouterr().err) == warned


@pytest.mark.slow
def test_plain_pulumi_runs_an_earlier_project_inside_a_uv_repository(tmp_path):
    (tmp_path / "home").mkdir()
    repository = tmp_path / "repository"
    project = Project(repository / "ops", HOME=str(tmp_path / "home"))
    (project.root / "Pulumi.yaml").write_text(RELEASED)
    (repository / "pyproject.toml").write_text('[project]\nname = "theirs"\nversion = "1"\n')
    subprocess.run(["uv", "lock", "--offline", "--python", sys.executable], cwd=repository, check=True)

    stack = project.stack("inside", {"backend": "local", "host": {"address": "local", "sudo": False}})
    assert "toolchain: pip" in stack.pulumi("up", "--yes", "--skip-preview").stderr
    assert stack.drift()["changes"] == []
    assert sorted(path.name for path in repository.iterdir()) == ["ops", "pyproject.toml", "uv.lock"]


def test_pip_is_started_only_where_a_package_has_a_plugin(tmp_path, monkeypatch):
    def ask(*arguments):
        variables = python_variables()
        command = [variables["PULUMI_PYTHON_CMD"], *arguments]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    assert ask("-m", "pip", "list", "-v", "--format", "json") == "[]"
    assert ask("-c", "import sys; print(sys.executable, sys.argv[1:])", "a b") == f"{sys.executable} ['a b']"
    (tmp_path / "pulumi_aws").mkdir()
    (tmp_path / "pulumi_aws/pulumi-plugin.json").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert python_variables() == {"PULUMI_PYTHON_CMD": sys.executable}
