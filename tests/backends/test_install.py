"""The sources of Hermes and its plugins, how an installation is recognised, and the AppArmor survey."""

import json
import runpy
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hermes_stacks.assets import ROLES
from hermes_stacks.errors import InvalidStack
from hermes_stacks.hermes.versions import PLUGIN_COMMITS, RELEASES
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system.hermes import locate
from hermes_stacks.plan.planner import make_plan, problems
from hermes_stacks.project.loading import context_of

ROOT = Path(__file__).parents[2]
COMMIT = {"commit": "a" * 40, "version": "0.23.2"}
EXISTING = {"existing": "/opt/hermes", "version": "0.23.2"}
MIRROR = "https://git.example.com/hermes.git"


def roles_of(backend="bubblewrap", **values):
    plan = make_plan(context_of("acme", {"backend": backend, **values}, ROOT))
    return {role.name: role for role in plan.roles}


@pytest.mark.parametrize(
    ("key", "install"),
    [
        ("install", {"commit": "a" * 40}),
        ("install", COMMIT | EXISTING),
        ("install", COMMIT | {"url": MIRROR, "archive": "pyproject.toml"}),
        ("install", EXISTING | {"url": MIRROR}),
        ("install", COMMIT | {"version": "0.30.0"}),
        ("install.commit", COMMIT | {"commit": "abc1234"}),
        ("install.commit", COMMIT | {"version": "0.19.0"}),
        ("install.url", COMMIT | {"url": "https://me:password@example.com/hermes.git"}),
        ("install.archive", COMMIT | {"archive": "missing.bundle"}),
        ("install.plugin.archive", COMMIT | {"plugin": {"archive": "missing.bundle"}}),
        ("install.pypi", {"pypi": "0.23.2"}),
        ("install.pypi", {"pypi": "0.18.0", "untested": True}),
        ("install.extras", {"pypi": "0.19.0", "extras": ["dingtalk"]}),
        ("install", {}),
        ("install", {"untested": True, "url": MIRROR}),
        ("install.version", {"version": "0.23.3"}),
        ("install.version", {"version": "0.30.0", "untested": True}),
        ("install.url", {"version": "0.19.0", "url": MIRROR}),
    ],
)
def test_refuses(key, install):
    with pytest.raises(InvalidStack) as raised:
        roles_of("local", install=install)
    assert [problem.key for problem in raised.value.problems] == [key]


@pytest.mark.parametrize("install", [COMMIT, EXISTING])
@pytest.mark.parametrize("backend", PLUGIN_COMMITS)
def test_a_backend_gets_its_pinned_plugin(backend, install):
    roles = roles_of(backend, install=install | {"plugin": {"url": MIRROR}})
    assert roles["hermes_plugin"].variables["commit"] == PLUGIN_COMMITS[backend]


def test_nothing_is_fetched_without_install():
    roles = roles_of()
    assert list(roles) == ["hermes_bubblewrap", "hermes_plugin", "hermes_sandbox_network"]
    assert "url" not in roles["hermes_plugin"].variables


def test_hermes_and_the_plugin_have_separate_sources():
    roles = roles_of(install=COMMIT | {"url": MIRROR, "plugin": {"archive": "pyproject.toml"}})
    assert (roles["hermes_source"].variables["url"], roles["hermes_source"].uploads) == (MIRROR, ())
    assert roles["hermes_plugin"].uploads == ("archive",)


def test_a_known_release_needs_only_its_version():
    assert roles_of(install={"version": "0.19.0"}) == roles_of(install={"pypi": "0.19.0"})
    for source in ({}, {"url": MIRROR}, {"archive": "pyproject.toml"}):
        short = source | {"version": "0.23.5"}
        assert roles_of(install=short) == roles_of(install=short | {"commit": RELEASES["0.23.5"]})
    assert roles_of(install=COMMIT | {"version": "0.23.5"})["hermes_source"].variables["commit"] == "a" * 40


@pytest.mark.parametrize("install", [None, {"untested": False}])
def test_the_hosts_own_newer_hermes_has_a_way_on(install):
    def context(install):
        values = {"backend": "local"} | ({"install": install} if install else {})
        return replace(context_of("acme", values, ROOT), host_version="0.30.1")

    (problem,) = problems(context(install))
    assert problem.message == "hermes-stacks has not been tested with Hermes 0.30"
    assert "`hermes:install: {untested: true}`" in problem.fix
    accepted = context({"untested": True})
    assert problems(accepted) == []
    plan = make_plan(accepted)
    assert (plan.hermes_command, plan.roles, plan.context.hermes.version) == ("hermes", [], "0.30.1")
    assert any("not been tested with Hermes 0.30" in exposure for exposure in plan.exposures)


def test_untested_says_nothing_of_a_known_series():
    context = context_of("acme", {"backend": "local", "install": COMMIT | {"untested": True}}, ROOT)
    assert "tested" not in " ".join(make_plan(context).exposures)


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_finds_a_hermes_that_names_its_runtime(tmp_path):
    runtime = json.dumps(["/tools/python3", "-I", "-c", "import sys; sys.path.insert(0, '/my code'); run()"])
    script = f'[ "$1" = --version ] && echo "Hermes Agent v0.23.2 (2026.12.1)" || echo {shlex.quote(runtime)}'
    found = locate(program(tmp_path / "hermes", script), None)
    assert (found["python"], found["source"], found["version"]) == ("/tools/python3", "/my code", "0.23.2")


def test_finds_a_hermes_from_the_earlier_installer(tmp_path):
    python = program(tmp_path / "venv/bin/python", "echo 0.21.1")
    found = locate(
        program(tmp_path / "hermes", f'unset PYTHONPATH\nexec "{python}" "{tmp_path}/h" "$@"'), None
    )
    assert (found["python"], found["source"], found["version"]) == (python, str(tmp_path), "0.21.1")


@pytest.mark.parametrize(
    ("package", "stamp", "is_clone", "says", "version"),
    [
        ("0.19.0", None, False, "", "0.19.0"),
        ("0.22.2.post1", None, False, "", "0.22.2"),
        ("0.0.0", "0.23.5", False, "", "0.23.5"),
        ("0.0.0", "0.23.1", True, "0.23.5+12.gabc1234", "0.23.5"),
        ("0.0.0", None, True, "git.1234567", None),
        ("0.0.0", "unknown", False, "unknown", None),
        ("0.0.0", None, True, "2026.9.24", None),
    ],
)
def test_the_version_of_a_virtual_environment(tmp_path, package, stamp, is_clone, says, version):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    files = {
        "hermes_cli/__init__.py": "",
        "any_name-1.dist-info/METADATA": f"Name: any-name\nVersion: {package}\n",
        "any_name-1.dist-info/entry_points.txt": "[console_scripts]\nhermes = hermes_cli.main:main\n",
        "other-1.dist-info/METADATA": "Name: other\nVersion: 1.2.3\n",
        "install-stamp.json" if stamp else "nothing": json.dumps({"baseVersion": stamp}),
        ".git/HEAD" if is_clone else "nothing": "",
    }
    for name, text in files.items():
        (packages / name).parent.mkdir(exist_ok=True)
        (packages / name).write_text(text)
    command = tmp_path / "bin/hermes"
    command.write_text(f"#!{tmp_path}/bin/python\nprint('Hermes Agent v{says} (2026.9.24)\\nPython: 3.13.5')")
    command.chmod(0o755)
    if version:
        assert locate(str(command), None)["version"] == version
    else:
        with pytest.raises(Refused, match="does not know which release it is"):
            locate(str(command), None)


@pytest.mark.parametrize("answer", ["Hermes JavaScript compiler 0.12.0", "[]", "7", "[1, 2]"])
def test_another_program_of_that_name_is_refused(tmp_path, answer):
    with pytest.raises(Refused, match="does not answer as Hermes"):
        locate(program(tmp_path / "hermes", f"echo '{answer}'"), None)


@pytest.mark.parametrize(
    ("header", "attaches"),
    [
        ("profile bwrap /usr/bin/bwrap flags=(unconfined) {", True),
        ("/usr/bin/bwrap {", True),
        ("profile /usr/bin/bwrap flags=(complain) {", True),
        ('profile "my bwrap" "/{,usr/}bin/bwrap{,-suid}" {', True),
        ("profile bwrap @{bin}/bwrap {", True),
        ("@{exec_path} = /opt/a @{bin}/bwrap\nprofile bwrap @{exec_path} {", True),
        ("@{exec_path} = /opt/a\nprofile other @{exec_path} {", False),
        ("profile bwrap /usr/local/bin/bwrap {", False),
        ("profile bwrap flags=(unconfined) {", False),
        ("profile all /usr/bin/* {", False),
        ("profile flatpak /usr/bin/flatpak {\n  /usr/bin/bwrap ix,", False),
    ],
)
def test_the_survey_sees_a_profile_on_the_same_path(header, attaches):
    survey = runpy.run_path(str(ROLES / "hermes_userns/files/survey.py"))
    assert survey["attaches"](f"{header}\n  userns,\n}}\n", "/usr/bin/bwrap") == attaches
