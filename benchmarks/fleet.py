"""How the commands grow with the number of stacks."""

import sys
from pathlib import Path

from benchmarks.host import empty_program
from benchmarks.timing import medians, report
from tests.lab import start_host
from tests.support import Project, lab_values
from tests.support.agent import MODEL, start_fake_model
from tests.support.project import COMMAND

_WORKERS = 4
# Prints the most memory that a command's processes held together, as proportional set sizes.
_PEAK_MEMORY = """
import pathlib, subprocess, sys, time

def megabytes(pid):
    try:
        folder = pathlib.Path(f"/proc/{pid}")
        own = int((folder / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1000
        children = " ".join(file.read_text() for file in folder.glob("task/*/children")).split()
        return own + sum(map(megabytes, children))
    except (OSError, IndexError):
        return 0

run, peak = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL), 0
while run.poll() is None:
    peak = max(peak, megabytes(run.pid))
    time.sleep(0.1)
print(peak)
"""


def measure_check(folder: Path, rounds: int) -> None:
    projects = {count: Project(folder / f"check{count}") for count in (1, 1000)}
    for count, project in projects.items():
        for number in range(count):
            values = {
                "extends": ["agency"],
                "host": f"gw{number % 20}",
                "workspace": f"/srv/clients/c{number}",
            }
            project.stack(f"c{number}", values | {"env": {"CLIENT": f"c{number}"}})
    times = medians(
        {str(count): lambda p=project: p.cli("check", "--all") for count, project in projects.items()}, rounds
    )
    report("`check --all`, 1,000 stacks / one", times["1000"], times["1"], 15)


def measure_drift(folder: Path) -> None:
    (folder / "home").mkdir()
    project = Project(folder / "drift", HOME=str(folder / "home"))
    for number in range(100):
        project.stack(f"s{number:02}", {"backend": "local"})
    project.cli("up", "--all", "--yes")
    rivals = {"100": lambda: project.cli("drift", "--all"), "10": lambda: project.cli("drift", "s0?")}
    times = medians(rivals, 3)
    report("`drift`, 100 stacks / 10", times["100"], times["10"], 4)
    peak = (
        float(project.execute([sys.executable, "-c", _PEAK_MEMORY, COMMAND, "drift", "--deep", "s0?"]).stdout)
        / _WORKERS
    )
    verdict = "met" if peak < 300 else "MISSED"
    print(f"| `drift --deep`, memory per worker | {peak:.0f} MB | | 300 MB | {verdict} |")


def measure_status(folder: Path, rounds: int) -> None:
    """Each stack has a running gateway and a model with a key."""
    with start_host(prepared=True) as host:
        host.run("echo good-key > /run/model-key")
        start_fake_model(host)
        project = Project(folder / "status")
        values = lab_values(host, schema=2, backend="local", gateway={"api": {"port": "auto"}})
        values["model"] = MODEL | {"api_key": {"secret": "MODEL_KEY"}}
        for number in range(50):
            project.stack(f"s{number:02}", values)
        project.cli("secret", "set", "*", "MODEL_KEY", stdin="good-key")
        project.cli("secret", "generate", "*")
        project.cli("up", "--all", "--yes")
        rivals = {"50": lambda: project.cli("status", "--all"), "1": lambda: project.cli("status", "s00")}
        times = medians(rivals | {"empty": empty_program(folder / "nothing")}, rounds)
    report("`status`, 50 stacks on one host / one", times["50"], times["1"], 3)
    report("`status` of one stack / an empty Pulumi program", times["1"], times["empty"], 1)
