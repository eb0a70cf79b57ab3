"""Copies of a host's disk, and the way back to one."""

import subprocess
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tests.lab.shell import CommandError, run

_RSYNC = ("rsync", "-aHAXS", "--numeric-ids", "--delete", "--modify-window=-1", "--exclude=/work/work")
# Left out of a copy, so that a gateway's report after the boot is its own.
GATEWAY_STATE = "gateway_state.json"
_HOMES = "root/var/lib/hermes-stacks/*/hermes"


def _immutable_files(disk: Path) -> list[str]:
    """Lists the sealed files of the Hermes homes, by their path in `disk`. rsync knows no such flag."""
    if not (homes := [home.relative_to(disk) for home in disk.glob(_HOMES)]):
        return []
    find = ["find", *homes, "-user", "root", "-type", "f,d", "-exec", "lsattr", "-d", "{}", "+"]
    lines = subprocess.check_output(find, cwd=disk, text=True).splitlines()
    return [path for flags, path in (line.split(" ", 1) for line in lines) if "i" in flags]


def save(disk: Path, copy: Path, frozen: AbstractContextManager[None]) -> None:
    """Copies the disk of a running host. What an earlier copy beside it has is linked.

    Only a second pass is `frozen`, since a long standstill would set off the host's watchdogs.
    """
    earlier = [f"--link-dest={path}" for path in copy.parent.iterdir() if path.is_dir()]
    command = (*_RSYNC, f"--exclude={GATEWAY_STATE}", *earlier, f"{disk}/", copy)
    with suppress(CommandError):  # files come and go meanwhile
        run(*command)
    with frozen:
        run(*command)
        copy.with_suffix(".immutable").write_text("\n".join(_immutable_files(disk)))


def restore(disk: Path, copy: Path) -> None:
    """Makes the disk of a stopped host the same as the copy."""
    if sealed := _immutable_files(disk):
        run("chattr", "-i", *sealed, cwd=disk)
    run(*_RSYNC, f"{copy}/", disk)
    if sealed := copy.with_suffix(".immutable").read_text().splitlines():
        run("chattr", "+i", *sealed, cwd=disk)
