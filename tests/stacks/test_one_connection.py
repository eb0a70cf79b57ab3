"""Whole runs behind `ufw limit ssh`, with an ssh_config made for people and a login that prints."""

import os
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from hermes_stacks.hosts.openssh import LINGER_SECONDS
from tests.lab import start_host
from tests.support import lab_values

pytestmark = pytest.mark.lab

FOR_PEOPLE = """
RemoteCommand tmux new -A
RequestTTY force
ControlMaster auto
ControlPath /nonexistent/%C
LocalForward /nonexistent/socket localhost:22
ExitOnForwardFailure yes
"""


def test_stacks_and_commands_in_a_row_share_a_login(shared_project, tmp_path):
    with start_host("like-ubuntu-24.04", prepared=True) as host:
        folder = Path(os.environ["HERMES_LAB"], "ssh_config.d")
        plain = (folder / f"{host.name}.conf").read_text()
        (tmp_path / "config").write_text(plain.replace(f"Host {host.name}", "Host homely") + FOR_PEOPLE)
        shutil.move(tmp_path / "config", folder / "homely.conf")
        host.run(
            "echo 'echo Hello; printf there; printf Careful >&2; trap \"echo Bye\" EXIT' > .bashrc",
            user="admin",
        )
        values = lab_values(host, backend="local") | {"host": "homely"}
        first, _ = (shared_project.stack(name, values) for name in ("first", "second"))

        shared_project.cli("up", "--all", "--yes")
        first.pulumi("preview", "--refresh", "--expect-no-changes")
        host.run(f"head -c 3M /dev/urandom > {first.workspace}/work", user=first.account)
        shared_project.cli("backup", "first", "--out", tmp_path / "backup.tar")
        shared_project.cli("restore", "second", tmp_path / "backup.tar", "--from", "first")
        host.run(f"cmp {first.workspace}/work {first.workspace.replace('first', 'second')}/work")

        journal = host.run("journalctl --sync; journalctl -u ssh -o short-unix -g 'Accepted .* admin'").stdout
        times = [float(line.split()[0]) for line in journal.splitlines()]
        assert times
        # On a slow machine, a connection may end between two commands.
        early = [later - earlier for earlier, later in pairwise(times) if later - earlier < LINGER_SECONDS]
        # Two proofs at the same moment can need more than sshd's ten sessions, and then get one more login.
        was_full = "no more sessions" in host.run("journalctl -u ssh -o cat").stdout
        assert len(early) <= was_full
