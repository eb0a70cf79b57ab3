"""An update that fails at each of its calls, without a host."""

from itertools import count
from pathlib import Path

import pytest

from hermes_stacks.errors import StackError
from tests.support import hostless
from tests.support.hostless import LOSSES, TOY, failing_at


@LOSSES
def test_after_a_failure_at_any_call_one_whole_generation_is_in_force(stack, is_done):
    outcomes = {}
    for point in count():
        before = stack.in_force()
        with failing_at(point, is_done) as made:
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


def test_an_update_starts_a_stopped_dashboard(stack, tmp_path, monkeypatch):
    socket = hostless.TOY._replace(unit="toy.socket", files=(), pauses=True)
    monkeypatch.setattr(hostless, "TOY", socket)
    stack.up(2, toy="ball")
    assert "start -- toy.socket" in (tmp_path / "systemctl.log").read_text()
