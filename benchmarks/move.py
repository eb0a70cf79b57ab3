"""How long an agent with a workspace of 1 GB is away during a move, and the memory that the move takes."""

import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.timing import report
from tests.lab import start_host
from tests.support import Project, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, asked_throughout, start_fake_model
from tests.support.project import COMMAND

_PORT, _TARGET_MB = 8650, 200
_FILL = """
import os
for number in range(20_000):
    os.makedirs(folder := f"lib-{number // 50}", exist_ok=True)
    with open(f"{folder}/module-{number}.js", "wb") as file:
        file.write(os.urandom(25_000))
with open("video", "wb") as file:
    for _ in range(500):
        file.write(os.urandom(1_000_000))
"""
# Ten times a second, the sum over our Python processes. They are forks, so a shared page counts once.
_WATCH = """
while sleep 0.1; do
    ps -ww -u root -o pss=,args= | awk '/[h]ost_agent.server/ {sum += $1} END {print sum + 0}'
done
"""
# Runs a move, and prints the most that its processes held together while it copied.
_PEAK_HERE = """
import pathlib, subprocess, sys, threading, time

def kilobytes(pid):
    try:
        folder = pathlib.Path(f"/proc/{pid}")
        own = int((folder / "status").read_text().split("VmRSS:")[1].split()[0])
        children = " ".join(file.read_text() for file in folder.glob("task/*/children")).split()
        return own + sum(map(kilobytes, children))
    except (OSError, IndexError):
        return 0

def read():
    for line in run.stderr:
        lines.append(line)

run, lines, peak = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE), [b""], 0
threading.Thread(target=read, daemon=True).start()
while run.poll() is None:
    peak = max(peak, kilobytes(run.pid) if b"Copying" in lines[-1] else 0)
    time.sleep(0.1)
print(peak)
sys.exit(run.returncode and b"".join(lines).decode())
"""


def _longest_wait(turns: Iterable[list[float]]) -> float:
    answers = sorted(ended for _, ended, answered in turns if answered)
    return max(later - earlier for earlier, later in pairwise(answers))


def measure(folder: Path) -> None:
    with start_host(prepared=True) as old, start_host(prepared=True) as new:
        values = lab_values(old, schema=2, backend="bubblewrap", model=MODEL, settings=QUIET)
        project = Project(folder / "move")
        stack = project.stack(
            "big", values | {"gateway": {"api": {"port": _PORT}}}, {"API_SERVER_KEY": API_KEY}
        )
        for host in (old, new):
            start_fake_model(host)
        stack.up()
        old.run(f"cd {stack.workspace} && python3", stdin=_FILL, user=stack.account)

        restarts = []
        for _ in range(3):
            with asked_throughout(old, _PORT, pause=0.2) as turns:
                old.run("systemctl restart hermes-stacks-big")
            restarts.append(_longest_wait(turns))

        for host in (old, new):
            host.run("cat > /run/watch", stdin=_WATCH)
            host.run("systemd-run -p StandardOutput=append:/run/watched sh /run/watch")
        move = [COMMAND, "move", "big", "--to", new.name, "--yes"]
        with (
            asked_throughout(old, _PORT, pause=0.2, at_the_end=False) as before,
            asked_throughout(new, _PORT, pause=0.2, at_first=False) as after,
        ):
            peaks = [int(project.execute([sys.executable, "-c", _PEAK_HERE, *move]).stdout)]
        peaks += [max(map(int, host.run("cat /run/watched").stdout.split())) for host in (old, new)]
        assert int(new.run(f"du -sb {stack.workspace}").stdout.split()[0]) >= 10**9
    report("No answer during a move / a bare restart", _longest_wait(before + after), median(restarts), 3)
    assert all(peaks)
    figures = "{} MB here, {} MB on the old host, {} MB on the new one".format(*(kb // 1000 for kb in peaks))
    verdict = "met" if max(peaks) / 1000 < _TARGET_MB else "MISSED"
    print(f"| A move's memory | {figures} | | {_TARGET_MB} MB | {verdict} |")
