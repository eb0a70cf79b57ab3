"""Which roles share a play. tests/stacks/test_docker.py has the two downloads for real."""

import threading

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts import provisioner
from hermes_stacks.hosts.playbook import Played, Step
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host

SITE = StackHost(Host(address="a"), "acme", "/etc/acme", "project/acme")
ROLES = ["hermes_account", "hermes_docker_rootless", "hermes_image", "hermes_pypi", "hermes_gateway"]


@pytest.fixture
def play(monkeypatch):
    def play(roles, failing=""):
        downloads = {"hermes_image", "hermes_pypi"}
        together = threading.Barrier(max(1, len(downloads & set(roles))), timeout=30)

        def run_steps(site, steps, on_role=str, **_):
            play.begun.append([step.role for step in steps])
            for step in steps:
                on_role(step.role)
                if step.role in downloads:
                    together.wait()
                if step.role == failing:
                    raise StackError(failing)
            return Played([[{"name": step.role}] for step in steps], {}, [])

        monkeypatch.setattr(provisioner, "run_steps", run_steps)
        return provisioner.Provisioner(SITE, "python3", print)._play([Step(role, {}) for role in roles], [])

    play.begun = []
    return play


def test_hermes_and_the_image_are_fetched_at_once_and_reported_in_order(play):
    assert play(ROLES).by_step == [[{"name": role}] for role in ROLES]
    assert play.begun[1:] == [["hermes_pypi"]]


def test_without_an_image_there_is_one_play(play):
    play(["hermes_account", "hermes_pypi"])
    assert len(play.begun) == 1


@pytest.mark.parametrize("failing", ROLES)
def test_a_failure_in_either_play_counts_and_an_early_one_installs_no_hermes(play, failing):
    with pytest.raises(StackError, match=failing):
        play(ROLES, failing)
    assert len(play.begun) == (1 if failing in ROLES[:2] else 2)
