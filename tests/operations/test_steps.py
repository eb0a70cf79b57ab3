"""The steps of an update, as data."""

from dataclasses import fields, replace
from itertools import product
from typing import get_args

import pytest

from hermes_stacks.operations.update.steps import Situation, Step, interruptions, steps_for

LIVE = Situation(had_gateway=True, has_gateway=True, is_live=True, files_are_roots=True, has_sandbox=True)
TURN = "wait for its turn, let turns finish"
RESTARTS = "The gateway restarts, once a running turn has finished."
STOPS = "The gateway is stopped while the host is changed and proven."


def every_situation():
    names = [field.name for field in fields(Situation)]
    choices = [((), ("0.19.0",)) if name == "database_versions" else (False, True) for name in names]
    return (Situation(**dict(zip(names, values, strict=True))) for values in product(*choices))


@pytest.mark.parametrize(
    ("situation", "steps", "sentences"),
    [
        (Situation(has_gateway=True), "apply roles, stage files, switch, prove, start", []),
        (Situation(copies_data=True), "apply roles, copy data, stage files, switch, prove, start", []),
        (LIVE, f"apply roles, stage files, rehearse, {TURN}, switch and start", [RESTARTS]),
        (
            replace(LIVE, roles_restart_something=True, allowlist_changes=True, has_later_checks=True),
            f"let turns finish, apply roles, stage files, rehearse, {TURN}, switch and start, "
            "narrow the allowlist, check the live agent",
            [RESTARTS],
        ),
        (
            replace(LIVE, roles_need_a_stop=True, allowlist_changes=True),
            f"download, {TURN}, stop, apply roles, stage files, switch, prove, start",
            [STOPS],
        ),
        (
            replace(LIVE, database_versions=("0.19.0",)),
            f"apply roles, stage files, {TURN}, switch, prove, start",
            [STOPS],
        ),
        (
            replace(LIVE, is_live=False, roles_need_a_stop=True),
            "stop, apply roles, stage files, switch, prove, start",
            ["The gateway is started."],
        ),
        (
            replace(LIVE, has_broker=True, only_the_broker_changes=True),
            "apply roles, stage files, renew the broker, rehearse",
            [],
        ),
        (replace(LIVE, is_live=False, is_paused=True), "apply roles, stage files, switch, prove, start", []),
    ],
)
def test_the_steps_of_a_situation(situation, steps, sentences):
    assert ", ".join(steps_for(situation)) == f"{steps}, commit"
    assert interruptions(situation) == sentences


def test_a_sandbox_is_said_to_be_replaced_only_where_it_holds_something():
    assert "The sandbox is replaced" in interruptions(replace(LIVE, replaces_sandbox=True))[-1]
    assert interruptions(replace(LIVE, replaces_sandbox=True, has_sandbox=False)) == [RESTARTS]


def test_what_holds_in_every_situation():
    used = set()
    for situation in every_situation():
        steps = steps_for(situation)
        used |= set(steps)

        def first(*names, steps=steps):
            return next(index for index, step in enumerate(steps) if step in names)

        assert first("commit") == len(steps) - 1
        assert first("apply roles") < first("stage files") < first("rehearse", "prove")
        if "rehearse" in steps:
            assert (steps[first("rehearse") - 1] == "renew the broker") == situation.has_broker
            if situation.only_the_broker_changes:
                assert not {"stop", "switch", "switch and start", "start"} & {*steps}
                continue
        assert first("rehearse", "prove") < first("start", "switch and start")
        assert steps.count("wait for its turn") == situation.is_live
        if situation.is_live:
            going = first("stop", "switch", "switch and start")
            assert steps[going - 2 : going] == ["wait for its turn", "let turns finish"]
        if situation.roles_need_a_stop:
            assert first("stop") < first("apply roles")
        if situation.database_versions or not situation.files_are_roots:
            assert "rehearse" not in steps
    assert used == set(get_args(Step))
