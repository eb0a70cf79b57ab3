"""A move that fails at each of its calls, and what it refuses, without a host."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial, partialmethod
from unittest.mock import patch

import psutil
import pytest

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.host_agent.move import arriving
from hermes_stacks.host_agent.update import control, home
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations import move
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.project.relocation import Relocation
from hermes_stacks.resources.moving import Moving
from tests.support.offline import secrets
from tests.support.receivers import eventually

FILES = {
    "memories/MEMORY.md": "tea",
    "platforms/pairing/telegram-approved.json": "{}",
    "auth.json": "a login",
}


class Gone(BaseException):
    """The operator's machine has lost its power."""


@contextmanager
def failing(point=None, error=None, is_done=True):
    """Has one call fail, named by its host, its function and its count. Yields the names of all calls."""
    made, counts = [], Counter()

    def call(real, site, *args, **kwargs):
        function = next(filter(callable, args))
        name = f"{site.host} {function.__module__.rpartition('.')[2]}.{function.__name__}"
        counts[name] += 1
        made.append(f"{name} {counts[name]}")
        fails = made[-1] == point
        result = None if fails and not is_done else real(site, *args, **kwargs)
        if fails:
            raise error
        return result

    ways = {name: partialmethod(partial(call, getattr(StackHost, name))) for name in ("call", "upload")}
    with patch.multiple(StackHost, **ways):
        yield made


@pytest.fixture
def acme(hosts):
    for name, text in FILES.items():
        (path := hosts.home("a") / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (hosts.workspace("a") / "turns").touch()
    return hosts


def assert_has_all_data(acme, host):
    assert {name: (acme.home(host) / name).read_text() for name in FILES} == FILES
    turns = acme.root / "all turns"
    assert (acme.workspace(host) / "turns").read_text() == (turns.read_text() if turns.exists() else "")


def assert_has_moved(acme):
    assert acme.running == ["b"]
    assert_has_all_data(acme, "b")
    assert 'hermes:host: {address: "b", sudo: false}  # its first' in acme.file.read_text()
    assert [each["site"]["host"]["address"] for each in acme.state.values()] == ["b", "b"]
    assert (acme.home("a") / "memories/MEMORY.md").exists()
    assert [name for name in (".env", "auth.json") if (acme.home("a") / name).exists()] == []


def site_on(acme, host):
    file = Relocation(acme.project, acme.project.load("acme"), host, "").loaded(sources=False)
    return DeployedStack(acme.project, file.context).hermes.site


# Between these, the old host has given the agent up and the new one has not been told.
IN_DOUBT = ("a leaving.release 1", "a leaving.decided 1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "is_done"),
    [(StackError("lost"), False), (StackError("lost"), True), (Gone(), True)],
    ids=["the request is lost", "the answer is lost", "the operator is gone"],
)
def test_after_a_failure_at_any_call_one_agent_runs_and_a_second_run_finishes(acme, error, is_done):
    put_back, where = acme.snapshot(), {}
    with failing() as made:
        acme.move()
    assert_has_moved(acme)
    # What only asks changes nothing, so it fails like the next call that does. Updates have their own tests.
    changing = (
        "arriving.",
        "leaving.",
        "records.",
        "claims.claim",
        "claims.release",
        "home.remove",
        "commit 1",
    )
    for point in (each for each in made if any(name in each for name in changing)):
        put_back()
        with failing(point, error, is_done), suppress(StackError, Gone):
            acme.move()
        if isinstance(error, Gone) and point in IN_DOUBT:
            assert acme.running == []
        else:
            assert len(acme.running) == 1, point
            (where[point],) = acme.running
            assert_has_all_data(acme, where[point])
        acme.move()
        assert_has_moved(acme)
    assert [where[each] for each in ("a leaving.stop 1", "b arriving.receive 3", "b arriving.seal 1")] == [
        "a"
    ] * 3
    assert [where[each] for each in ("b arriving.take_over 1", "a home.remove 1")] == ["b"] * 2


def test_a_gateway_that_does_not_start_there_runs_here_again(acme):
    with pytest.raises(StackError, match=r"(?s)ended as it started.*still on a, with all its data"):
        acme.move(shielded=(acme.policy("b") / ".broken").touch)
    assert acme.running == ["a"]
    with pytest.raises(StackError, match="only as a copy"):
        site_on(acme, "b").call(control.resume, str(acme.policy("b")))
    (acme.policy("b") / ".broken").unlink()
    (acme.workspace("b") / "of the first attempt").touch()
    assert acme.move()["left"] == "a"
    assert_has_moved(acme)
    assert not (acme.workspace("b") / "of the first attempt").exists()
    assert acme.move() == {"host": "b", "has_moved": False, "left": "a", "notices": []}


def test_while_it_is_in_doubt_nothing_starts_it_on_either_host(acme, monkeypatch):
    monkeypatch.setattr(move, "PATIENCE_SECONDS", 0)
    with (
        failing("b arriving.take_over 1", StackError("lost"), False),
        pytest.raises(StackError, match="NOT known"),
    ):
        acme.move()
    old = site_on(acme, "a")
    for attempt in (
        acme.up,
        partial(old.call, control.resume, old.policy),
        partial(old.call, control.pause, old.policy),
        partial(old.call, home.remove, old.policy, old.owner),
    ):
        with pytest.raises(StackError, match="has moved to b, and must not run on both"):
            attempt()
    assert acme.running == []

    assert site_on(acme, "b").call(arriving.abandon, str(acme.policy("b")))
    with pytest.raises(StackError, match="not ready"):
        acme.move()
    assert acme.running == ["a"]


def test_a_gateway_that_was_started_during_the_last_pass_keeps_the_agent(acme, monkeypatch):
    seal = move.Move._seal
    monkeypatch.setattr(
        move.Move, "_seal", lambda *given: [seal(*given), (acme.policy("a") / ".gateway").touch()]
    )
    with pytest.raises(StackError, match="something started the gateway again"):
        acme.move()
    assert acme.running == ["a"]


def test_a_paused_stack_arrives_paused(acme):
    site_on(acme, "a").call(control.pause, str(acme.policy("a")))
    acme.move()
    assert acme.running == []
    site_on(acme, "b").call(control.resume, str(acme.policy("b")))
    assert_has_moved(acme)


def test_it_replaces_no_data_on_the_new_host(acme):
    acme.workspace("b").mkdir(parents=True)
    (theirs := acme.workspace("b") / "theirs").touch()
    with pytest.raises(StackError, match="has files already"):
        acme.move()
    assert (theirs.exists(), acme.running) == (True, ["a"])
    theirs.unlink()
    acme.move()
    with pytest.raises(StackError, match=r"earlier time.*purge acme --host a"):
        acme.move("a")


@pytest.mark.parametrize(
    ("more", "to", "words"),
    [
        ("  hermes:timeout: 9m\n", "b", "not in force: timeout"),
        ("", "me@a", "is on that machine"),
        ("", "me:pw@b", "--to: has a password"),
    ],
)
def test_bad_input_changes_nothing(acme, more, to, words):
    acme.file.write_text(text := acme.file.read_text() + more)
    with pytest.raises(UsageError, match=words):
        acme.move(to)
    assert (acme.running, acme.file.read_text(), list((acme.root / "b").iterdir())) == (["a"], text, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("gw1  # ours", '"me@gw2:22"  # ours'),
        (
            "{address: gw1, key_file: k, host_key: ssh-ed25519 AAAAbc}",
            '{"port": "22", "user": "me", address: "gw2", key_file: k}',
        ),
    ],
)
def test_only_the_host_changes_in_the_file(acme, before, after):
    text = "# Acme\nconfig:\n  hermes:backend: local\n  hermes:host: %s\n  hermes:timeout: 4.0m\n"
    acme.file.write_text(text % before)
    Relocation(acme.project, acme.project.load("acme"), "me@gw2:22", "--to").save()
    assert acme.file.read_text() == text % after


def test_it_names_each_domain_that_must_follow(acme):
    acme.file.write_text(
        "config:\n  hermes:backend: local\n  hermes:host: a\n  hermes:install: {pypi: '0.19.0'}\n"
        "  hermes:dashboard: {domain: board.example.com}\n"
        f"  hermes:secrets: {json.dumps(secrets('DASHBOARD_PASSWORD'))}\n"
    )
    (notice,) = Moving(acme.project, "acme", "b")._notices({}, "a")
    assert notice.startswith("Point board.example.com at b.")


def test_a_sandbox_on_another_machine_is_refused(acme):
    acme.file.write_text("config: {hermes:backend: ssh, hermes:host: a, hermes:ssh: {target: far}}")
    with pytest.raises(UsageError, match="two hosts cannot share"):
        Moving(acme.project, "acme", "b").require_possible()


# The command and its worker, around a move that waits for a file.
_WORKER = """
import contextlib, pathlib, sys, time
from hermes_stacks.cli import move_worker

class Moving:
    def __init__(self, *_): pass
    def run(self, progress, shielded):
        if sys.argv[2] == "shielded":
            shielded()
        progress(str(move_worker.os.getpid()))
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
        progress("to nobody")
        pathlib.Path("ended").touch()

move_worker.Moving, move_worker.one_at_a_time = Moving, lambda *_: contextlib.nullcontext()
move_worker.main()
"""
_COMMAND = f"""
import pathlib, subprocess, sys, types
from hermes_stacks.cli import move
start = subprocess.Popen
subprocess.Popen = lambda command, **more: start([sys.executable, "-c", {_WORKER!r}, *command[-2:]], **more)
move._in_a_worker(types.SimpleNamespace(root="."), "acme", sys.argv[1], lambda pid: print(pid, flush=True))
"""


@pytest.mark.parametrize("moment", ["preparing", "shielded"])
def test_the_worker_outlives_a_killed_command_only_once_the_agent_is_stopped(project, moment):
    command = [sys.executable, "-c", _COMMAND, moment]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, start_new_session=True) as ours:
        worker = psutil.Process(json.loads(ours.stdout.readline()))
        os.killpg(ours.pid, signal.SIGKILL)

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    if moment == "preparing":
        eventually(has_ended, 30)
    (project.root / "go").touch()
    eventually(has_ended, 30)
    assert (project.root / "ended").exists() == (moment == "shielded")
