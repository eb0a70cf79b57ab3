"""An update that fails at each of its calls, against the real host agent in a temporary home.

The stack has no role, and the proof is a stand-in. tests/stacks/test_generations.py has both for real.
"""

import os
from dataclasses import replace
from itertools import count
from pathlib import Path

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
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    monkeypatch.setattr(interpreters, "_idle", interpreters.defaultdict(list))  # for the new PATH
    made = Stack(load, tmp_path / "home")
    monkeypatch.setattr(run, "prove", made.prove)
    made.up(1)
    return made


@pytest.mark.parametrize("is_done", [False, True], ids=["the request is lost", "the answer is lost"])
def test_after_a_failure_at_any_call_one_whole_generation_is_in_force(stack, monkeypatch, is_done):
    real_call, outcomes = StackHost.call, {}
    for point in count():
        before, made = stack.in_force(), []

        def call(site, function, *args, point=point, made=made, **kwargs):
            made.append(function.__name__)
            fails = len(made) == point + 1
            result = None if fails and not is_done else real_call(site, function, *args, **kwargs)
            if fails:
                raise StackError("The connection was lost.")
            return result

        with monkeypatch.context() as patch:
            patch.setattr(StackHost, "call", call)
            try:
                number = stack.up(point + 2).generation.number
            except StackError:
                number = None
        if number:
            assert stack.in_force()[:2] == (before[0] + 1, "current")
            assert f'"key-{point + 2}"' in (stack.hermes_home / ".env").read_text()
        else:
            assert stack.in_force() == before, made
        if point >= len(made):
            break
        outcomes[made[point]] = "updated" if number else "unchanged"
    assert [outcomes[name] for name in ("begin", "stage", "switch", "start")] == ["unchanged"] * 4
    assert (outcomes["commit"], outcomes["tidy"]) == ("updated" if is_done else "unchanged", "updated")


def test_a_failed_proof_goes_back_and_proves_the_earlier_generation_again(stack):
    before, stack.proofs = stack.in_force(), ["no"]
    with pytest.raises(StackError, match="Generation 1 is still in place"):
        stack.up(2)
    assert stack.in_force() == before

    stack.proofs = ["no", "nor that"]
    with pytest.raises(StackError, match="earlier generation is NOT proven on this host any more"):
        stack.up(2)
    assert stack.in_force()[:2] == (1, "missing")


def test_with_on_failure_stop_a_failed_proof_leaves_no_stamp(stack):
    stack.proofs = ["no"]
    with pytest.raises(StackError, match="No generation is in force"):
        stack.up(2, on_failure="stop")
    assert stack.in_force()[:2] == (1, "missing")


def test_a_service_restarts_when_its_files_change_and_again_when_they_go_back(stack, tmp_path):
    def actions():
        log = tmp_path / "systemctl.log"
        found = [line.split()[0] for line in log.read_text().splitlines() if TOY.unit in line]
        log.unlink()
        return found

    stack.up(2, toy="ball")
    assert actions() == ["restart"]
    stack.up(3, toy="ball")
    assert actions() == ["start"]
    stack.proofs = ["no"]
    with pytest.raises(StackError):
        stack.up(4, toy="kite")
    assert actions() == ["restart", "restart"]
    assert Path(stack.site.policy, "toy.json").read_text() == '"ball"\n'
    with pytest.raises(StackError, match="its toy ended as it started"):
        stack.up(5, toy="crash")
    assert (actions(), stack.in_force()[:2]) == (["restart", "restart"], (3, "current"))
