"""A stack's restic repository. Root runs this, and the account can read neither its secrets nor its cache."""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from hermes_stacks.host_agent.backup.archive import MANIFEST
from hermes_stacks.host_agent.backup.backup_names import (
    KEY_ID,
    PASSWORD,
    SECRET_KEY,
    SECRETS,
    SETTINGS,
    SSH_KEY,
)
from hermes_stacks.host_agent.backup.tar_stream import chunks_of

_VARIABLES = {"RESTIC_PASSWORD": PASSWORD, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
CHECKED, UNCHECKED = "hermes-stacks", "hermes-stacks-unchecked"
_FILE = "backup.tar"
_ANSWER_SECONDS = 30  # restic itself goes on trying for a quarter of an hour
_LOCK_SECONDS = 4 * 3600
T = TypeVar("T")


class Repository:
    def __init__(self, policy: str) -> None:
        self.settings = json.loads(Path(policy, SETTINGS).read_bytes())
        self._secrets = json.loads(Path(policy, SECRETS).read_bytes())
        self.address: str = self.settings["repository"]

    def last_run(self) -> dict[str, Any]:
        path = Path(self.settings["state"], "last.json")
        last = json.loads(path.read_bytes() or "{}") if path.exists() else {}
        return last if last.get("repository") == self.address else {}

    def remember(self, **news: Any) -> None:
        draft = Path(self.settings["state"], "last.draft")
        draft.write_text(json.dumps({**self.last_run(), **news, "repository": self.address}))
        draft.replace(draft.with_suffix(".json"))

    def _sftp_options(self, folder: Path) -> list[str]:
        sftp = self.settings["sftp"]
        (folder / "key").touch(0o600)
        (folder / "key").write_text(self._secrets[SSH_KEY].replace("\r", "") + "\n")
        (folder / "known").write_text(f"* {sftp['host_key']}\n")
        options = [f"UserKnownHostsFile={folder}/known", "GlobalKnownHostsFile=/dev/null", "BatchMode=yes"]
        options += [
            "StrictHostKeyChecking=yes",
            "IdentitiesOnly=yes",
            "ServerAliveInterval=30",
            "ConnectTimeout=20",
        ]
        ssh = ["ssh", "-F", "/dev/null", "-i", f"{folder}/key", *(f"-o{option}" for option in options)]
        ssh += ["-p", str(sftp["port"]), "-l", sftp["user"], sftp["host"], "-s", "sftp"]
        return ["-o", f"sftp.command={shlex.join(ssh)}"]

    def _complaint(self, errors: IO[bytes]) -> str:
        errors.seek(0)
        said = errors.read(2**16).decode(errors="replace")
        for secret in self._secrets.values():
            said = said.replace(secret, "[secret]")
        lines = [line for line in said.splitlines() if re.search(r"Fatal|error|subprocess|unable", line)]
        told = (re.sub(r".*, retrying after \S+ ", "", line) for line in lines[:1] + lines[-1:])
        return ("; ".join(dict.fromkeys(told)) or said.strip().rpartition("\n")[2] or "no answer")[:600]

    @contextlib.contextmanager
    def _running(self, *arguments: str, limit: int = 0) -> Iterator[Any]:
        environment = {name: self._secrets[key] for name, key in _VARIABLES.items() if key in self._secrets}
        with tempfile.TemporaryDirectory(dir="/run") as folder, tempfile.TemporaryFile() as errors:
            # Its memory grows with the number of cores that it uses.
            environment.update(
                PATH=os.environ["PATH"], HOME=folder, GOMAXPROCS="2", TMPDIR=self.settings["state"]
            )
            command = ["timeout", "--foreground", "--signal=KILL", str(limit)] if limit else []
            command += ["restic", "--repo", self.address, "--cache-dir", f"{self.settings['state']}/cache"]
            command += self._sftp_options(Path(folder)) if "sftp" in self.settings else []
            pipe: Any = subprocess.PIPE
            process: Any = subprocess.Popen(
                [*command, *arguments], stdin=pipe, stdout=pipe, stderr=errors, env=environment
            )
            try:
                with contextlib.suppress(BrokenPipeError):
                    yield process
                    process.stdin.close()
                process.stdout.read()
            except BaseException:
                process.send_signal(signal.SIGINT)  # after a kill, its lock would keep other hosts out
                raise
            finally:
                for pipe in (process.stdout, process.stdin):
                    with contextlib.suppress(BrokenPipeError):
                        pipe.close()
                process.wait()
            if process.returncode:
                raise OSError(f"restic failed on {self.address}: {self._complaint(errors)}")

    def run(self, *arguments: str, limit: int = 0) -> bytes:
        with self._running(*arguments, limit=limit) as process:
            return bytes(process.stdout.read())

    def when_unlocked(self, action: Callable[[], T]) -> T:
        """Repeats the action while another host holds the lock. Before 0.16, restic cannot wait for it."""
        deadline, pause = time.monotonic() + _LOCK_SECONDS, 1
        while True:
            try:
                return action()
            except OSError as error:
                if "already locked" not in str(error) or time.monotonic() > deadline:
                    raise
            pause = min(2 * pause, 60)
            time.sleep(random.uniform(0, pause))
            self.run("unlock")  # only the locks of processes that are gone

    def run_locked(self, *arguments: str) -> None:
        self.when_unlocked(lambda: self.run(*arguments))

    def open(self, *, create: bool) -> None:
        try:
            self.run("--no-lock", "cat", "config", limit=_ANSWER_SECONDS)
        except OSError as error:
            if "wrong password" in str(error):
                raise OSError(f"{PASSWORD} is not the password of {self.address}") from None
            if not re.search(r"not exist|no such file|NoSuch", str(error)):
                raise
            if "snapshot" in self.last_run():  # a new one would hide the loss, or an unmounted share
                raise OSError(
                    f"the repository {self.address} is gone. Bring it back, or name another to start anew"
                ) from None
            if not create:
                raise
            self.run("init", limit=_ANSWER_SECONDS)

    def snapshots(self, tags: str = CHECKED) -> list[dict[str, Any]]:
        """Lists the snapshots that have the tags, oldest first."""
        return json.loads(self.run("--no-lock", "snapshots", "--json", "--tag", tags, limit=600)) or []

    @contextlib.contextmanager
    def saving(self, tags: str) -> Iterator[Callable[[bytes], object]]:
        each = [f"--tag={tag}" for tag in tags.split(",")]  # restic 0.11 takes a list for one tag
        with self._running("backup", "--quiet", "--stdin", "--stdin-filename", _FILE, *each) as process:
            yield process.stdin.write

    def read(self, snapshot: str, limit: int = 0) -> Generator[bytes, None, None]:
        with self._running("--no-lock", "dump", snapshot, f"/{_FILE}", limit=limit) as process:
            yield from chunks_of(process.stdout)

    def require_readable(self, snapshot: str) -> None:
        """Downloads the snapshot's first megabyte, and raises unless a backup begins so."""
        with contextlib.closing(self.read(snapshot, limit=4 * _ANSWER_SECONDS)) as chunks:
            if not next(chunks, b"").startswith(MANIFEST.encode()):
                raise OSError(f"the snapshot {snapshot[:8]} is no backup of a stack")

    def require_complete(self) -> None:
        """Raises unless every file that a snapshot needs is there. It takes no lock, and reads no data."""
        check = ("--no-lock", "check", "--with-cache")
        try:
            self.run(*check, limit=600)
        except OSError:  # another host may have been pruning
            self.run(*check, limit=600)
