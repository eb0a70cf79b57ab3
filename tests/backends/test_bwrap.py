"""Starts real sandboxes and walls, while a file that they mount is replaced."""

import os
import shutil
import subprocess
import sys

import pytest

from hermes_stacks.host_agent.system.machine import BWRAP_PROBE

# Our programs inside are stood in for. Arguments: the folder, and a shell command.
_COMMON = """
import sys
from pathlib import Path
from types import SimpleNamespace
from hermes_stacks.host_agent.launcher import wall
from hermes_stacks.host_agent.sandbox import bwrap, file_view
folder, command = Path(sys.argv[1]), ["sh", "-c", sys.argv[2]]
bwrap.running_archive = wall.running_archive = lambda: folder / "archive"
"""
STARTS = {
    "sandbox": """
view = file_view.system_view()
view.show(folder / "names")
bwrap.start(folder / "guard", {"network": False, "workdir": "/", "limits": {}}, view, {}, command)
""",
    "wall": """
stated = dict.fromkeys(("binds", "writable", "hidden", "guards", "workdir"), [])
stated |= {"shown": [str(folder / "names")], "tmp": str(folder / "tmp"), "files": ["wall-init"]}
policy = {"wall": stated, "environment": {"HERMES_HOME": str(folder / "home")}, "directory": "/"}
wall.run_behind_wall(folder, policy, SimpleNamespace(folders=[]), command, ends_with_caller=False)
""",
}
# The file is away while the first bwrap runs, which is the race without the luck.
RACE = 'if [ ! -e raced ]; then touch raced; rm names; "$real" "$@"; s=$?; echo new > names; exit $s; fi'


class Starter:
    def __init__(self, folder, program):
        self.folder, self.program, self.names = folder, program, folder / "names"

    def start(self, command, before_bwrap=""):
        wrapper = self.folder / "bin/bwrap"
        lines = [
            "#!/bin/sh",
            f"cd {self.folder}; real={shutil.which('bwrap')}; echo >> attempts",
            before_bwrap,
        ]
        wrapper.write_text("\n".join([*lines, 'exec "$real" "$@"']))
        wrapper.chmod(0o755)
        variables = {"PATH": f"{wrapper.parent}:{os.environ['PATH']}", "TMPDIR": str(self.folder)}
        streams = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        arguments = [sys.executable, "-c", self.program, self.folder, command]
        return subprocess.Popen(arguments, env=variables, text=True, **streams)

    def ended(self, process):
        """Returns what it printed, its exit status, and how often bwrap was started."""
        said = process.communicate(timeout=60)[0]
        return said, process.returncode, len((self.folder / "attempts").read_text())


@pytest.fixture(params=STARTS)
def starter(request, tmp_path):
    if not shutil.which("bwrap") or subprocess.run(BWRAP_PROBE).returncode:
        pytest.skip("bwrap does not work here")
    for name in ("bin", "home"):
        (tmp_path / name).mkdir()
    for name, own in (("bubblewrap-init", 2), ("wall-init", 1)):
        (tmp_path / name).write_text(f"import os, sys; os.execvp('sh', sys.argv[{own}:])")
    (tmp_path / "archive").touch()
    (tmp_path / "names").write_text("old\n")
    return Starter(tmp_path, _COMMON + STARTS[request.param])


def test_it_starts_though_a_file_is_replaced_meanwhile(starter):
    process = starter.start(f"cat {starter.names}; grep -c ^root: /etc/passwd; exit 7", RACE)
    assert starter.ended(process) == ("new\n1\n", 7, 2)


def test_what_is_written_in_place_later_is_seen(starter):
    process = starter.start(f"cat {starter.names}; read _; cat {starter.names}")
    assert process.stdout.readline() == "old\n"
    starter.names.write_text("new\n")
    assert starter.ended(process) == ("new\n", 0, 1)


def test_a_command_that_fails_does_not_run_twice(starter):
    process = starter.start("echo ran; exit 1", "echo new > next; mv next names")
    assert starter.ended(process) == ("ran\n", 1, 1)


@pytest.mark.parametrize(("failure", "attempts"), [("exit 1", 1), ("echo >> names; sleep 0.02; exit 1", 10)])
def test_a_lasting_failure_ends(starter, failure, attempts):
    assert starter.ended(starter.start("echo ran", failure)) == ("", 1, attempts)


def test_the_command_ends_with_the_process_that_started_it(starter):
    process = starter.start("echo began; sleep 100; echo lived on")
    assert process.stdout.readline() == "began\n"
    process.kill()
    assert starter.ended(process) == ("", -9, 1)
