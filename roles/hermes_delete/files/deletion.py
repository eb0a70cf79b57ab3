"""Deletes without following a link or crossing a mount. The host agent has a link to this file."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path


def _mount_points() -> list[str]:
    """From the kernel's table, since a bind mount has the device number of its surroundings."""
    if sys.platform == "darwin":
        return re.findall(r" on (.*) \(", os.fsdecode(subprocess.check_output("/sbin/mount")))
    escaped = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line)
    return [os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), at)) for at in escaped]


def mounts_in(folder: Path | str) -> list[str]:
    """Relative to the folder. `.` is the folder itself."""
    real = Path(folder).resolve()
    return sorted({str(at.relative_to(real)) for at in map(Path, _mount_points()) if at.is_relative_to(real)})


def refuse_mounts(path: Path | str, allowed: str = "") -> None:
    for mount in [] if os.path.islink(path) else mounts_in(path):
        if mount != allowed:
            raise OSError(f"{Path(path, mount)} is a mount, so {path} was left alone. Unmount it first.")


def remove_tree(path: Path | str, *, parent: int | None = None, keep_mount_point: bool = False) -> None:
    """`parent` is a descriptor of the folder above, for a path that somebody else could redirect."""
    if not os.path.lexists(path):
        return
    refuse_mounts(path, "." if keep_mount_point else "")
    names = [f"./{Path(path).name}"]
    enter = partial(os.chdir, Path(path).parent if parent is None else parent)
    if keep_mount_point and not os.path.islink(path) and mounts_in(path):
        names = [f"{names[0]}/{name}" for name in os.listdir(path)]
    run = partial(subprocess.run, preexec_fn=enter, capture_output=True, text=True, errors="replace")
    # Not shutil.rmtree, which gives up on a deep tree.
    if (done := run(["rm", "-rf", *names])).returncode and os.geteuid():
        # Go, for one, makes its cache read-only.
        run(["find", *names, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"])
        done = run(["rm", "-rf", *names])
    if done.returncode:
        raise OSError(f"{path} could not be deleted: {ascii(done.stderr.partition(chr(10))[0])[1:-1]}")
