"""A stack in a temporary home, with the real host agent. It has no role, and the proof is a stand-in.

tests/stacks/test_generations.py and test_backups.py have both for real.
"""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, partialmethod
from pathlib import Path
from unittest.mock import patch

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.protocol import Service
from hermes_stacks.host_agent.update import claims
from hermes_stacks.hosts import interpreters
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.update import run
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.proof.results import Report
from hermes_stacks.resources.inputs import claim_inputs
from tests.support.offline import secrets

VALUES = {
    "schema": 2,
    "backend": "local",
    "host": {"address": "local", "sudo": False},
    "secrets": secrets("KEY"),
}
TOY = Service("toy", "toy.service", "its toy", "nobody plays", files=["toy.json"])

SYSTEMCTL = """#!/bin/sh
[ "$1" = show ] || {{ echo "$@" >> {folder}/systemctl.log; exit; }}
grep -q crash {folder}/home/.config/hermes-stacks/acme/toy.json && state=failed
echo ActiveState=${{state:-active}}
echo ActiveEnterTimestampMonotonic=1
"""


class Stack:
    def __init__(self, load, home):
        self.load, self.home, self.proofs = load, home, []
        plan = self.plan(VALUES)
        self.site, self.facts = StackHost.of(plan.stack.host, plan.layout, "project/acme").resolved()
        wanted = claim_inputs(plan, self.site.owner)
        claim = {key: wanted[key] for key in ("paths", "mounts", "exclusive")}
        claim |= {"owner": self.site.owner, "account": None, "origin": ""}
        self.site.call(claims.claim, self.site.policy, claim, wanted["own_folders"], False)
        self.hermes_home = Path(plan.layout.home)

    def plan(self, values):
        return make_plan(replace(self.load(values), login_home=str(self.home)))

    def prove(self, request, progress):
        error = self.proofs.pop(0) if self.proofs else ""
        return Report("acme", "local", "here", "2026-01-02T03:04:05+00:00", error=error)

    def up(self, version, toy=None, **more):
        values = VALUES | {"timeout": f"{version}m", **more}
        plan = self.plan(values)
        if toy:
            plan = replace(plan, services=[TOY], policy_files=plan.policy_files | {"toy.json": {"data": toy}})
        desired = DesiredState(StoredPlan.of(plan, values), {"KEY": f"key-{version}"}, self.facts)
        return run.update(self.site, desired, lambda _: None)

    def in_force(self):
        seen = Observation.of(self.site, str(self.hermes_home))
        assert not Path(self.site.policy, "trial").exists()
        return seen.generation.number, seen.stamp, seen.files


@pytest.fixture
def stack(load, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/systemctl").write_text(SYSTEMCTL.format(folder=tmp_path))
    (tmp_path / "bin/systemctl").chmod(0o755)
    (tmp_path / "bin/sync").symlink_to(shutil.which("true"))  # it would wait for other tests' files
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    monkeypatch.setattr(interpreters, "_idle", interpreters.defaultdict(list))  # for the new PATH
    made = Stack(load, tmp_path / "home")
    monkeypatch.setattr(run, "prove", made.prove)
    made.up(1)
    return made


LOSSES = pytest.mark.parametrize("is_done", [False, True], ids=["the request is lost", "the answer is lost"])


@contextmanager
def failing_at(point, is_done):
    """Has the host's call of that number fail. Yields the names of the functions that were called."""
    made = []

    def call(real, site, *args, **kwargs):
        made.append(next(filter(callable, args)).__name__)
        fails = len(made) == point + 1
        result = None if fails and not is_done else real(site, *args, **kwargs)
        if fails:
            raise StackError("The connection was lost.")
        return result

    ways = {name: partialmethod(partial(call, getattr(StackHost, name))) for name in ("call", "upload")}
    with patch.multiple(StackHost, **ways):
        yield made
