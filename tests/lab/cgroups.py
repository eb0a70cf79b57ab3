"""A cgroup for each host, so that hosts' systemd and Docker never meet."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
RECORD = "cgroups"


def create(name: str, directory: Path) -> None:
    """Make a cgroup below our own in every hierarchy, listed in a file in `directory`."""
    groups = [parent / name for parent in _own()]
    # Listed first, so that a sweep finds them whenever we are killed.
    (directory / RECORD).write_text("".join(f"{group}\n" for group in groups))
    for group in groups:
        group.mkdir()
        # A cpuset of cgroup v1 starts empty and then refuses every process.
        if (group / "cpuset.cpu_exclusive").exists():
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())


def remove(directory: Path) -> None:
    """Remove the cgroups listed in `directory`, whose processes must be gone."""
    record = directory / RECORD
    if not record.exists():
        return
    for line in record.read_text().splitlines():
        for group in sorted(Path(line).glob("**/"), reverse=True):
            with suppress(FileNotFoundError):
                group.rmdir()
    record.unlink()


@contextmanager
def frozen(directory: Path) -> Iterator[None]:
    """Meanwhile no process runs in the cgroups listed in `directory`."""
    groups = map(Path, (directory / RECORD).read_text().splitlines())
    (group,) = (group for group in groups if (group / "cgroup.freeze").exists())
    (group / "cgroup.freeze").write_text("1")
    try:
        while "frozen 1" not in (group / "cgroup.events").read_text():
            time.sleep(0.01)
        yield
    finally:
        (group / "cgroup.freeze").write_text("0")


def _own() -> list[Path]:
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers:
            hierarchy = MOUNT / controllers.removeprefix("name=")
        else:
            hierarchy = MOUNT if (MOUNT / "cgroup.procs").exists() else MOUNT / "unified"
        if (group := hierarchy / path.lstrip("/")).is_dir():
            groups.append(group)
    return groups
