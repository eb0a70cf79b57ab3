"""A whole first `up` with a gateway, against release 0.2.0."""

from contextlib import nullcontext
from pathlib import Path

from benchmarks.timing import medians, report
from tests.lab import sandbox_archive, start_host
from tests.support import Project, Stack, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, start_fake_model
from tests.support.release import run_by_release


def measure(folder: Path, rounds: int) -> None:
    with start_host(prepared=True) as host:
        start_fake_model(host)
        values = lab_values(host, backend="docker", image={"archive": str(sandbox_archive())}, model=MODEL)
        values |= {"schema": 2, "limits": "unlimited", "settings": QUIET}

        def new_stack(port: int) -> Stack:
            own = values | {"gateway": {"api": {"port": port}}}
            project = Project(folder / f"first{port}/project")
            return project.stack(f"s{port}", own, {"API_SERVER_KEY": API_KEY})

        stacks = [new_stack(8700 + number) for number in range(2 * rounds)]

        def up(release: str | None) -> None:
            stack = stacks.pop()
            with run_by_release(stack.project, release) if release else nullcontext():
                stack.up()

        times = medians({"ours": lambda: up(None), "released": lambda: up("0.2.0")}, rounds)
    report("A first `up` with a gateway / release 0.2.0", times["ours"], times["released"], 0.75)
