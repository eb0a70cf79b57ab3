"""All that a stack can ask of PyPI is locked with hashes, on every system."""

import json
import re
import runpy
import subprocess
import sys
import zipfile
from dataclasses import replace
from itertools import product

import pytest
import yaml

from hermes_stacks.assets import ROLES
from hermes_stacks.hermes.extras import NARROWER
from hermes_stacks.hermes.locks import (
    BROKER_LOCK,
    HERMES_LOCK,
    INSTALLER_LOCK,
    UV_LOCK,
    WITHOUT_WHEELS,
    release_name,
)
from hermes_stacks.hermes.versions import NEWEST_ON_PYPI, UV_VERSION
from hermes_stacks.hermes.vocabulary import EXTRAS_OF_19
from hermes_stacks.plan.changes import needs_a_stop
from hermes_stacks.plan.planner import make_plan

LOCK = json.loads(HERMES_LOCK.read_text())
SCRIPT = HERMES_LOCK.with_name("requirements.py")
SMALL_LOCKS = [UV_LOCK, INSTALLER_LOCK, BROKER_LOCK]
VARIABLES = yaml.safe_load((ROLES / "hermes_pypi/vars/main.yml").read_text())
PIP = yaml.safe_load((ROLES / "hermes_venv/vars/main.yml").read_text())["__hermes_venv_pip"]
HERMES = f"hermes-agent=={NEWEST_ON_PYPI}"
PLATFORMS = ("linux-x86_64", "linux-aarch64", "darwin-x86_64", "darwin-arm64")
requirements = runpy.run_path(str(SCRIPT))["requirements"]


def extra(name):
    return f"hermes-agent[{name}]=={NEWEST_ON_PYPI}"


def test_the_lock_has_all_that_a_stack_can_ask_for():
    packages = {package for _, named in NARROWER.values() for package in named.split()}
    assert set(LOCK["needs"]) == {HERMES, *map(extra, EXTRAS_OF_19), *packages}
    nowhere = {name for name, needs in LOCK["needs"].items() if set(needs) == {"all"}}
    assert nowhere == set(map(extra, WITHOUT_WHEELS))
    assert VARIABLES["__hermes_pypi_locked"] == NEWEST_ON_PYPI
    assert f"\nuv=={UV_VERSION} " in UV_LOCK.read_text()


@pytest.mark.parametrize("target", ["-".join(each) for each in product(PLATFORMS, ("3.11", "3.12", "3.13"))])
def test_any_combination_has_one_version_of_each_package_and_its_hashes(target):
    everything = [name for name, needs in LOCK["needs"].items() if target in needs]
    assert {HERMES, extra("mcp"), extra("all")} <= set(everything)
    lines = requirements(LOCK, everything, target)
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( --hash=sha256:[0-9a-f]{64})+", line) for line in lines)
    assert len({line.partition("==")[0] for line in lines}) == len(lines)
    assert len(requirements(LOCK, [HERMES], target)) < len(lines) / 2


def test_what_has_no_wheels_on_a_system_is_named():
    with pytest.raises(SystemExit, match=r"matrix.* has no locked wheels for darwin-arm64-3\.13"):
        requirements(LOCK, [HERMES, extra("matrix")], "darwin-arm64-3.13")


@pytest.mark.parametrize("lock", [HERMES_LOCK, *SMALL_LOCKS], ids=lambda path: path.name)
def test_a_lock_names_no_address(lock):
    assert "://" not in lock.read_text()


def test_pip_as_the_role_runs_it_refuses_another_wheel_of_the_same_name(tmp_path):
    with zipfile.ZipFile(tmp_path / f"hermes_agent-{NEWEST_ON_PYPI}-py3-none-any.whl", "w") as wheel:
        folder = f"hermes_agent-{NEWEST_ON_PYPI}.dist-info"
        wheel.writestr(f"{folder}/METADATA", f"Name: hermes-agent\nVersion: {NEWEST_ON_PYPI}\n")
        wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\n")
    lines = subprocess.check_output([sys.executable, SCRIPT, HERMES], input=json.dumps(LOCK), text=True)
    (tmp_path / "pins").write_text(next(line for line in lines.splitlines() if line.startswith(HERMES)))
    options = ["--dry-run", "--no-index", f"--find-links={tmp_path}", f"--requirement={tmp_path}/pins"]
    command = [sys.executable, *PIP.split(), "--ignore-installed", *options]
    assert "DO NOT MATCH THE HASHES" in subprocess.run(command, capture_output=True, text=True).stderr


def test_an_installation_without_hashes_is_replaced_beside_the_running_one(load):
    plan = make_plan(
        load(
            {
                "backend": "docker",
                "image": "python:3.12-slim",
                "host": "gw1",
                "install": {"pypi": NEWEST_ON_PYPI},
            }
        )
    )
    (role,) = (each for each in plan.roles if each.name == "hermes_pypi")
    released = f"/opt/hermes-stacks/hermes/{NEWEST_ON_PYPI}"
    assert role.variables["prefix"] == f"/opt/hermes-stacks/hermes/{release_name(NEWEST_ON_PYPI)}" != released
    assert not needs_a_stop([replace(role, variables=role.variables | {"prefix": released})], [role])
