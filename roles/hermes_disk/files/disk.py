"""Keeps an account's folders on one ext4 image. Runs as root, with Python 3.9 or later.

disk.py ACCOUNT DATA mount | describe | remove | apply MIB FOLDERS | rehearse MIB FOLDERS

It can be killed at any point: a copy is complete and recorded before its original is deleted.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MIB = 2**20
HEADROOM = 64 * MIB  # left to the host, whatever is asked for


class Refused(Exception):
    pass


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"{command[0]} failed: {done.stderr.strip()[:400]}")
    return done.stdout.strip()


def used(folder: Path, unit: str = "--block-size=1") -> int:
    # du fails if a file vanishes meanwhile, and still gives the total.
    done = subprocess.run(["du", "-sx", unit, folder], capture_output=True, text=True, errors="replace")
    if not done.stdout:
        raise Refused(f"du failed: {done.stderr.strip()[:400]}")
    return int(done.stdout.split()[0])


def superblock(device: object) -> dict[str, int]:
    listing = run("env", "LC_ALL=C", "dumpe2fs", "-h", device)
    return {name: int(number) for name, number in re.findall(r"(?m)^([\w ]+): +(\d+)$", listing)}


def require_room(folder: Path, needed: int, purpose: str) -> None:
    if (short := needed + HEADROOM - shutil.disk_usage(folder).free) > 0:
        raise Refused(f"{folder} has too little room {purpose}. Free {short // MIB + 1} MiB, and try again.")


def refuse_mounts(folder: Path, *, but_for_itself: bool = False) -> None:
    """cp and find would enter a bind mount, since it has the device number of its surroundings."""
    mounts = json.loads(run("findmnt", "--json", "--list", "-o", "TARGET"))["filesystems"]
    for mount in (Path(each["target"]) for each in mounts):
        if mount.is_relative_to(folder.resolve()) and not (but_for_itself and mount == folder.resolve()):
            raise Refused(f"{mount} is a mount point, which the disk cap cannot move. Unmount it first.")


def empty(folder: Path) -> None:
    refuse_mounts(folder)
    run("find", folder, "-xdev", "-mindepth", "1", "-delete")


def delete(folder: Path) -> None:
    refuse_mounts(folder)
    run("rm", "-rf", folder)


def copy(source: Path, target: Path) -> None:
    run("cp", "--archive", "--no-target-directory", source, target)
    run("sync", "--file-system", target)


def close(folder: Path) -> None:
    """Makes it root's, so that the account can neither write to it nor, under a sticky parent, swap it."""
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        os.fchown(descriptor, 0, 0)
        os.fchmod(descriptor, 0o700)
        if not os.path.samestat(os.fstat(descriptor), folder.lstat()):
            raise Refused(f"{folder} was replaced meanwhile. Run `up` again.")
    finally:
        os.close(descriptor)


class Account:
    def __init__(self, name: str) -> None:
        self.user = pwd.getpwnam(name)
        self.uids = [range(self.user.pw_uid, self.user.pw_uid + 1)]
        with suppress(FileNotFoundError):
            for owner, *span in (line.split(":") for line in Path("/etc/subuid").read_text().split()):
                if owner in (name, str(self.user.pw_uid)):
                    self.uids.append(range(int(span[0]), int(span[0]) + int(span[1])))

    def give(self, folder: Path) -> None:
        folder.chmod(0o750)
        os.chown(folder, self.user.pw_uid, self.user.pw_gid)

    @contextmanager
    def pinning(self, folder: Path) -> Iterator[None]:
        """If its parent is the account's, makes that root's and sticky for a while, so that `close` holds."""
        parent, before = folder.parent, folder.parent.stat()
        if is_own := before.st_uid == self.user.pw_uid:
            os.chown(parent, 0, -1)
            parent.chmod(0o1770)
        try:
            yield
        finally:
            if is_own:
                parent.chmod(before.st_mode)
                os.chown(parent, before.st_uid, -1)

    def _kill(self) -> bool:
        found = False
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                fields = dict(
                    line.split(b":", 1) for line in status.read_bytes().split(b"\n") if b":" in line
                )
                if any(int(fields[b"Uid"].split()[0]) in span for span in self.uids):
                    os.kill(int(status.parent.name), signal.SIGKILL)
                    found |= b"zombie" not in fields[b"State"]
        return found

    def end_processes(self) -> None:
        run("systemctl", "stop", f"user-{self.user.pw_uid}.slice")
        deadline = time.monotonic() + 60
        while self._kill():
            if time.monotonic() > deadline:
                raise Refused(f"{self.user.pw_name} has processes that do not end, so its files stayed put.")
            time.sleep(0.05)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.end_processes()
        try:
            yield
        finally:
            if Path("/var/lib/systemd/linger", self.user.pw_name).exists():
                subprocess.run(["systemctl", "start", f"user@{self.user.pw_uid}.service"])


class Disk:
    def __init__(self, account: Account, data: Path) -> None:
        self.account, self.data = account, data
        self.image, self.root, self._record = data / "disk.img", data / "disk", data / "disk.json"
        self.scratch = self.root / "scratch"  # never the only copy of anything
        record = json.loads(self._record.read_text()) if self._record.exists() else {}
        self.folders: dict[str, str] = record.get("folders", {})
        # The folder whose files under the mount point are a mere copy of those on the image.
        self.duplicate: str = record.get("duplicate", "")

    def _save(self, duplicate: str = "") -> None:
        self.duplicate, draft = duplicate, self._record.with_suffix(".draft")
        draft.write_text(json.dumps({"folders": self.folders, "duplicate": duplicate}))
        run("sync", draft)
        draft.replace(self._record)
        run("sync", self.data)

    @property
    def size(self) -> int:
        return self.image.stat().st_size if self.image.exists() else 0

    def _shows(self, name: str) -> bool:
        try:
            return os.path.samestat(os.lstat(self.folders[name]), os.lstat(self.root / name))
        except FileNotFoundError:
            return False

    def describe(self) -> str:
        return (
            f"{self.size // MIB} MiB for {', '.join(filter(self._shows, sorted(self.folders))) or 'nothing'}"
        )

    def _show(self, name: str) -> None:
        path = Path(self.folders[name])
        if self._shows(name):
            return
        with self.account.pinning(path):
            close(path)
            if self.duplicate == name:
                empty(path)
                self._save()
            if os.listdir(path):
                raise Refused(
                    f"{path} has files that the capped disk would hide. Move them away, and run `up`."
                )
            run("mount", "--bind", self.root / name, path)

    def mount(self) -> None:
        if self.folders and not self.image.exists():
            raise Refused(f"{self.image} is missing. Put it back, or delete {self._record} to start empty.")
        if self.image.exists() and not os.path.ismount(self.root):
            close(self.root)
            run("mount", "-t", "ext4", "-o", "loop,nodev,nosuid", self.image, self.root)
            close(self.root)
        for name in list(self.folders):
            if (self.root / name).exists():
                self._show(name)
            else:  # it was moved out, and only the record is left
                del self.folders[name]
                self._save()

    def _draft(self, size: int) -> Path:
        """An empty file system, which takes hardly any room yet."""
        draft = self.data / "disk.img.draft"
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        os.truncate(draft, size)
        # Images and package trees are many small files.
        run("mkfs.ext4", "-qF", "-T", "default", "-i", 8192, "-m", 0, "-E", "lazy_itable_init=0", draft)
        return draft

    def _create(self, size: int) -> None:
        if not os.path.exists("/dev/loop-control"):
            raise Refused(
                "this host has no loop devices, which a disk cap needs. Remove account.limits.disk."
            )
        (self.data / "disk.img.draft").unlink(missing_ok=True)
        require_room(self.data, size, "for account.limits.disk")
        draft = self._draft(size)
        run("fallocate", "--length", size, draft)
        draft.rename(self.image)
        self.mount()

    @property
    def _device(self) -> str:
        return run("findmnt", "-no", "SOURCE", "--mountpoint", self.root).split()[-1]

    def _file_system_size(self) -> int:
        """Less than the image's after a growth that failed."""
        numbers = superblock(self._device)
        return numbers["Block count"] * numbers["Block size"]

    def _resize(self, size: int) -> None:
        """To no less than the file system has. Also finishes, or takes back, a growth that was cut short."""
        if size > self.size:
            require_room(self.data, size - self.size, "for account.limits.disk")
            run("fallocate", "--length", size, self.image)
        elif size < self.size:
            os.truncate(self.image, size)
        run("losetup", "--set-capacity", self._device)
        run("resize2fs", self._device)

    def _require_fit(self, size: int, folders: dict[str, str]) -> None:
        draft = self._draft(size)
        numbers = superblock(draft)
        draft.unlink()
        # The kernel keeps up to 2% of the blocks for itself.
        room = (numbers["Free blocks"] - min(numbers["Block count"] // 50, 4096)) * numbers["Block size"]
        paths = [path for path in map(Path, folders.values()) if path.exists()]
        taken, files = sum(map(used, paths)), sum(used(path, "--inodes") for path in paths)
        if taken + MIB > room or files > numbers["Free inodes"]:
            raise Refused(
                f"the account's {taken // MIB} MiB in {files} files do not fit on a disk of "
                f"{size // MIB} MiB, which holds {room // MIB} MiB in {numbers['Free inodes']} files. "
                f"Delete some, or keep account.limits.disk at {self._file_system_size() // MIB}MiB."
            )
        # The files wait outside while the smaller image takes the place of this one.
        waiting = sum(used(self.root / name) for name in self.folders)
        require_room(
            self.data, waiting + size - self.image.stat().st_blocks * 512, "to shrink the capped disk"
        )

    def _move_in(self, name: str, path: Path) -> None:
        if path.is_symlink():
            raise Refused(f"{path} is a link. Undo that, or remove the disk cap.")
        refuse_mounts(path)
        if (self.root / name).exists():  # from a run that was cut short: adopted, if that hides nothing
            self.folders[name] = str(path)
            self._save()
            return self._show(name)
        close(path)
        self.account.end_processes()
        try:
            delete(self.scratch)
            if used(path) > shutil.disk_usage(self.root).free:
                raise Refused(f"the {used(path) // MIB} MiB in {path} do not fit. Raise account.limits.disk.")
            copy(path, self.scratch)
        except Refused:
            self.account.give(path)
            delete(self.scratch)
            raise
        self.account.give(self.scratch)
        self.scratch.rename(self.root / name)
        run("sync", "--file-system", self.root)
        self.folders[name] = str(path)
        self._save(duplicate=name)
        return self._show(name)

    def _move_out(self, name: str) -> None:
        path, inside = Path(self.folders[name]), self.root / name
        refuse_mounts(path, but_for_itself=True)
        refuse_mounts(inside)
        run("umount", path)
        try:
            close(path)
            if os.listdir(path):
                raise Refused(f"{path} has files under its mount point. Move them away, and try again.")
            if used(inside) + HEADROOM > shutil.disk_usage(path).free:
                subprocess.run(["fstrim", self.root], capture_output=True)  # returns the image's unused part
                require_room(path, used(inside), "to take its files back from the capped disk")
            self._save(duplicate=name)
            copy(inside, path)
        except Refused:
            self._show(name)
            raise
        delete(self.scratch)
        inside.rename(self.scratch)
        run("sync", "--file-system", self.root)
        del self.folders[name]
        self._save()
        delete(self.scratch)

    def differs(self, size: int, folders: dict[str, str]) -> bool:
        return self.size != size or self.folders != folders or not all(map(self._shows, folders))

    def _arrange(self, folders: dict[str, str]) -> None:
        for name in [name for name, path in self.folders.items() if folders.get(name) != path]:
            with self.account.pinning(Path(self.folders[name])):
                self._show(name)
                self._move_out(name)
        for name in sorted(folders.keys() - self.folders.keys()):
            with self.account.pinning(Path(folders[name])):
                self._move_in(name, Path(folders[name]))

    def _refuse_inner_mounts(self) -> None:
        for folder in (*map(Path, self.folders.values()), self.root):
            refuse_mounts(folder, but_for_itself=True)

    def _dissolve(self) -> None:
        self._refuse_inner_mounts()
        if unknown := set(os.listdir(self.root)) - {"lost+found", self.scratch.name, *self.folders}:
            raise Refused(f"{self.root / min(unknown)} would be lost. Move it away, and try again.")
        self._arrange({})
        run("umount", self.root)
        self.image.unlink()
        self._record.unlink(missing_ok=True)
        self.root.rmdir()

    def _shrink(self, size: int, folders: dict[str, str]) -> None:
        """ext4 cannot shrink while it is mounted, nor survive a kill while it does."""
        self._require_fit(size, folders)
        with self.account.paused():
            self._require_fit(size, folders)  # the account could write until now
            self._dissolve()
            self._create(size)
            self._arrange(folders)

    def apply(self, size: int, folders: dict[str, str]) -> None:
        self.mount()
        if not self.size:
            self._create(size)
        elif size < self._file_system_size():
            self._shrink(size, folders)
        else:
            self._resize(size)
        if self.folders != folders:
            with self.account.paused():
                self._arrange(folders)

    def remove(self) -> None:
        self.mount()
        with self.account.paused():
            self._dissolve()


def main(account: str, data: str, action: str, mebibytes: str = "0", folders: str = "{}") -> None:
    disk = Disk(Account(account), Path(data))
    if action == "describe":
        print(disk.describe())
    elif action == "mount":
        disk.mount()
    elif action == "remove":
        disk.remove()
    else:
        wanted = int(mebibytes) * MIB, json.loads(folders)
        differs = disk.differs(*wanted)
        if action == "apply":
            disk.apply(*wanted)
        print("changed" if differs else "", end="")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (Refused, OSError) as error:
        sys.exit(str(error))
