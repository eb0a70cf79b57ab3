"""Runs that go wrong: each gives one clear message, leaves nothing half-done, and the next run converges."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from hermes_stacks.hosts.openssh import LINGER_SECONDS
from tests.lab import start_host
from tests.support import Project
from tests.support.project import COMMAND

pytestmark = pytest.mark.lab

SECRET = "fault-SeCrEt"
POINTS = [
    ("Create the account's folders", signal.SIGKILL),
    ("Gathering Facts", signal.SIGINT),
    ("Writing Hermes's files", signal.SIGKILL),
    ("Checking: Hermes's account", signal.SIGINT),
    ("Connecting", signal.SIGKILL),
    ("Gathering Facts", signal.SIGKILL),
    ("Create the account", signal.SIGKILL),
    ("Create the account's folders", signal.SIGINT),
    ("Writing Hermes's files", signal.SIGINT),
    ("Checking: Commands cannot read", signal.SIGKILL),
]
# What a killed useradd and userdel leave at worst, and a user of somebody else's in the same state.
_HALF_DONE = """
useradd -c 'hermes-stacks project/dropped' hermes-dropped; useradd ungrouped
sed -i '/^hermes-dropped:\\|^ungrouped:/d' /etc/{shadow,group,gshadow,subuid,subgid}
groupadd --system hermes-stacks.proxy.4321
"""


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        yield started


@pytest.fixture
def project(tmp_path):
    """With a TMPDIR of its own, short enough for sockets, that also marks its processes."""
    with tempfile.TemporaryDirectory(prefix="f") as scratch:
        yield Project(tmp_path / "project", TMPDIR=scratch)


@pytest.fixture(scope="module")
def with_a_note(shared_project, host):
    stack = new_stack(shared_project, host, "settled")
    stack.up()
    host.run(f"echo kept > {stack.workspace}/note")
    return stack


@pytest.fixture
def settled(with_a_note, host):
    """A stack that is up, and whose workspace must outlast the test."""
    yield with_a_note
    assert host.run(f"cat {with_a_note.workspace}/note").stdout == "kept\n"


def new_stack(project, host, name, **values):
    return project.stack(name, {"host": host.name, "backend": "local", **values}, {"TOKEN": SECRET})


def up_until(stack, words):
    project, pipe = stack.project, subprocess.PIPE
    command = [COMMAND, "up", stack.name, "--yes"]
    run = subprocess.Popen(
        command,
        cwd=project.root,
        env=project.environment,
        stdout=pipe,
        stderr=pipe,
        text=True,
        process_group=0,
    )
    assert any(words in line for line in run.stderr), f"`up` never said {words}"
    return run


def wait_until_logged_out(host):
    """The shared connection ends by itself, soon after its last use."""
    host.run(f"timeout {LINGER_SECONDS + 20} sh -c 'while pgrep -u admin sshd; do sleep 0.2; done'")


def processes_of(project):
    mark = f"TMPDIR={project.environment['TMPDIR']}".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [(process / "cmdline").read_text()] if mark in (process / "environ").read_bytes() else []
        except OSError:
            continue
    # These end by themselves: a killed engine's idle language host, and the shared connection.
    return [command for command in found if not re.search(r"pulumi-language-python|^ssh: .*\[mux\]", command)]


def assert_nothing_is_left(stack, host):
    deadline = time.monotonic() + 20
    while (left := processes_of(stack.project)) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert left == []
    host.run(f"timeout 20 sh -c 'while [ -e {stack.policy}/trial ]; do sleep 0.2; done'")
    assert subprocess.run(
        ["grep", "-rqs", SECRET, stack.project.environment["TMPDIR"], stack.project.root]
    ).returncode
    holders = host.run(
        f"grep -rls {SECRET} /tmp /var/tmp /var/log /root /home /etc {stack.data}", check=False
    ).stdout
    # The host also has the stacks of other tests.
    holders = re.sub(r"/etc/hermes-stacks/\w+/generations/1/\.env\n", "", holders)
    assert holders in ("", f"{stack.home}/.env\n")
    assert host.run(f"cat {stack.home}/.env | tail -1", check=False).stdout in ("", f'TOKEN="{SECRET}"\n')


@pytest.mark.tidy
@pytest.mark.parametrize(
    ("words", "number"),
    POINTS,
    ids=lambda value: getattr(value, "name", value),
)
def test_an_interrupted_up_converges(project, host, words, number):
    backend = "bubblewrap" if "Commands" in words else "local"  # which is quicker, and has the other points
    stack = new_stack(project, host, f"cut{POINTS.index((words, number))}", backend=backend)
    run = up_until(stack, words)
    os.killpg(run.pid, number)  # as a terminal does
    said = run.communicate()[1]
    assert "Traceback" not in said
    assert number == signal.SIGKILL or f"hermes-stacks history {stack.name}" in said
    assert_nothing_is_left(stack, host)
    if number == signal.SIGKILL:
        error = stack.up(expect=1)["error"]
        assert "locked" in error
        assert "pid" in error
        assert f"hermes-stacks recover {stack.name} --up" in error
    finished = project.cli(
        *(["recover", "--up"] if number == signal.SIGKILL else ["up"]), stack.name, "--yes"
    )
    assert "checks passed" in finished.stdout


@pytest.mark.tidy
def test_a_cut_connection_is_named_and_destroy_cleans_up_after_it(project, host):
    stack = new_stack(project, host, "dropped")
    run = up_until(stack, "Create the account")
    host.run("pkill -KILL -u admin")
    error = run.communicate()[1]
    assert (run.returncode, "Traceback" in error) == (1, False)
    assert "connection" in error
    assert_nothing_is_left(stack, host)
    stack.destroy()
    assert '"active": false' in host.run(f"cat {stack.policy}/claim.json").stdout

    host.run(_HALF_DONE)
    stack.up()
    assert host.run("id -gn hermes-dropped").stdout == "hermes-dropped\n"
    assert host.run("getent shadow hermes-dropped").stdout.startswith("hermes-dropped:*:")
    groups = host.run("getent group").stdout
    assert ("hermes-stacks.proxy.4321" in groups, "ungrouped" in groups) == (False, False)


def test_a_killed_run_leaves_no_login(project, host):
    stack = new_stack(project, host, "killed")
    run = up_until(stack, "Gathering Facts")
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    assert host.run("pgrep -u admin sshd").stdout
    wait_until_logged_out(host)


@pytest.mark.tidy
def test_one_stack_twice_at_once(project, host):
    stack = new_stack(project, host, "twice")
    first = up_until(stack, "Connecting")
    assert "locked" in stack.up(expect=1)["error"]
    first.communicate()
    assert first.returncode == 0


def test_a_full_disk_changes_neither_file(settled, host):
    home = settled.home
    host.run(f"cp -a {home} /root/home; mount -t tmpfs -o size=64k tmpfs {home}; cp -aT /root/home {home}")
    before = host.run(f"cat /dev/zero > {home}/full; ls -A {home}; cat {home}/.env {home}/config.yaml").stdout
    settled.change(timeout="4m")
    assert "No space left" in settled.up(expect=1)["error"]
    assert host.run(f"ls -A {home}; cat {home}/.env {home}/config.yaml").stdout == before
    host.run(f"rm {home}/full; mount -o remount,size=64m {home}")
    assert settled.changed_by_up() == {"Generation"}


def test_a_wrong_passphrase(settled):
    key = settled.project.root / ".keys/settled.key"
    key.write_text("wrong")
    assert settled.up()["changes"] == []  # for which nothing is decrypted
    assert "is not the one that settled was encrypted with" in settled.up("--no-refresh", expect=1)["error"]
    key.unlink()
    assert "a key that is not here" in settled.up(expect=2)["error"]


def test_a_lost_state_is_made_again(settled):
    shutil.rmtree(settled.project.root / ".state")
    for change, words in (
        ({"home": "/srv/elsewhere"}, "`home` changed"),
        ({"account": {"mode": "current"}}, "`account` changed"),
    ):
        settled.change(**change)
        assert words in settled.up(expect=1)["error"]
        settled.change(**dict.fromkeys(change))
    settled.up()
    assert settled.drift()["changes"] == []


def test_another_machine_under_the_same_stack_is_refused(settled):
    with start_host() as other:
        settled.change(host=other.name)
        assert "put its old `host` back and run `move`" in settled.up(expect=1)["error"]
        assert other.run("ls /etc/hermes-stacks", check=False).returncode


def test_a_changed_host_key_stops_everything_until_it_is_trusted(settled, host):
    key = "/etc/ssh/ssh_host_ed25519_key"
    new = host.run(
        f"rm {key}*; ssh-keygen -q -t ed25519 -N '' -f {key}; systemctl restart ssh; cat {key}.pub"
    ).stdout
    wait_until_logged_out(host)
    assert "is not the one on record" in settled.up(expect=1)["error"]
    settled.change(host={"address": host.name, "host_key": new.strip()})
    settled.up("--no-refresh")
    assert settled.drift()["changes"] == []


def test_a_dead_host_can_be_forgotten(settled, host):
    host.run("systemctl stop ssh; pkill -u admin sshd || true")
    assert "Cannot reach" in settled.destroy(expect=1)["error"]
    settled.destroy("--forget")
    assert settled.destroy()["changes"] == []
    assert "secure" in settled.file.read_text()
