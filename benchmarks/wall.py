"""What Hermes's wall adds to a question and to a command, against release 0.2.0, which has none."""

import shlex
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.timing import medians, report
from tests.lab import sandbox_archive, start_host
from tests.lab.host import Host
from tests.lab.packages import HERMES_VENV
from tests.support import Project, Stack, lab_values
from tests.support.agent import MODEL, start_fake_model
from tests.support.release import run_by_release

_COMMANDS = 100
# Prints the seconds that the commands took, in a sandbox that has started.
_ROUND_TRIPS = f"""
import time, gateway.run, run_agent, model_tools
def run(): assert "42" in model_tools.handle_function_call("terminal", {{"command": "echo $((6*7))"}})
run()
started = time.perf_counter()
for _ in range({_COMMANDS}): run()
print(time.perf_counter() - started)
"""


def _commands(host: Host, stack: Stack) -> float:
    program = shlex.join([f"{stack.policy}/enter", f"{HERMES_VENV}/bin/python", "-c", _ROUND_TRIPS])
    return float(host.run(program, user=stack.account).stdout.split()[-1])


def _compare(host: Host, stacks: dict[str, Stack], backend: str, rounds: int) -> None:
    def ask(stack: Stack) -> None:
        assert "42" in stack.project.cli("chat", stack.name, "-q", "RUN echo $((6*7))").stdout

    for stack in stacks.values():
        stack.up()
        ask(stack)
    times = medians({side: partial(ask, stack) for side, stack in stacks.items()}, rounds)
    report(f"`chat -q` with a command, on {backend} / no wall", times["new"], times["old"], 1.1)
    new, old = zip(
        *([_commands(host, stacks[side]) for side in ("new", "old")] for _ in range(rounds)), strict=True
    )
    report(f"{_COMMANDS} commands, on {backend} / no wall", median(new), median(old), 1.1)


def measure(folder: Path, rounds: int) -> None:
    docker = {"image": {"archive": str(sandbox_archive())}, "limits": "unlimited"}
    with start_host(prepared=True) as host:
        start_fake_model(host)
        for backend, more in (("bubblewrap", {}), ("docker", docker)):
            values = lab_values(host, schema=2, backend=backend, model=MODEL, **more)
            stacks = {
                side: Project(folder / f"{side}-{backend}/project").stack(f"{side}-{backend}", values)
                for side in ("new", "old")
            }
            with run_by_release(stacks["old"].project, "0.2.0"):
                _compare(host, stacks, backend, rounds)
