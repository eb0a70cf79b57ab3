"""Our command on a real pseudo-terminal."""

import io
import re
from contextlib import contextmanager

import pexpect

from tests.support.project import COMMAND


@contextmanager
def on_terminal(project, *arguments):
    """`logfile_read` has all that the terminal was sent."""
    options = {"cwd": project.root, "env": project.environment | {"TERM": "xterm"}, "encoding": "utf-8"}
    with pexpect.spawn(COMMAND, list(arguments), dimensions=(30, 100), timeout=90, **options) as terminal:
        terminal.logfile_read = io.StringIO()
        yield terminal


def exit_code(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


def assert_shell_is_in_the_live_sandbox(stack, agent_runs, folder="/tmp"):
    """`agent_runs` has the agent run a command. Only the live sandbox has what it leaves in `folder`."""
    agent_runs(f"printf 'left-by-{stack.name}\\033[2J\\033]52;c;eA==\\a\\n' > {folder}/of-{stack.name}")
    with on_terminal(stack.project, "shell", stack.name) as terminal:
        terminal.expect(r"[#$>] $")
        terminal.sendline(f"cat {folder}/of-{stack.name}; stty size; echo sleeps-$((6*7)); sleep 300")
        terminal.expect(rf"left-by-{stack.name}\s+30 100\s+sleeps-42")
        while terminal.expect([r"[#$>] $", pexpect.TIMEOUT], timeout=2):  # `sleep` may not have begun
            terminal.sendintr()
        terminal.sendline("exit 7")
        assert exit_code(terminal) == 7
    assert set(re.findall(r"\x1b.{0,3}", terminal.logfile_read.getvalue())) <= {"\x1b[1m", "\x1b[0m"}
    piped = stack.project.cli(
        "shell", stack.name, "--", "sh", "-c", "cat; echo no >&2; exit 255", stdin="\x1b$x", expect=255
    )
    assert (piped.stdout, piped.stderr) == ("\x1b$x", "no\n")
