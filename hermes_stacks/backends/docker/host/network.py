"""Starts containers with the rules of network_rules.py, for an engine that no account's firewall covers.

A container has no network until its rules are loaded: it may have kept programs that the agent wrote.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hermes_stacks.backends.docker.host.calls import Call
from hermes_stacks.host_agent.sandbox.guard_log import Refused
from hermes_stacks.host_agent.sandbox.network_rules import WAY_OUT, filter_rules, network_program

_WAIT_FOR_A_ROUTE = 'until [ "$(wc -l < /proc/net/route)" -gt 1 ]; do sleep 0.05; done; exec "$@"'


def _start_time(process: object) -> str:
    """Returns a process's start time, which tells it from a later one with its id, or "" if unreadable."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[19]
    except OSError:
        return ""


def _host_nft() -> tuple[list[str], list[str]]:
    """Returns the options and the command with which a container of any image runs this host's nft."""
    nft = network_program("nft")
    listing = subprocess.check_output(["ldd", nft], text=True)
    paths = [nft, *re.findall(r"(/\S+) \(0x", listing)]
    loader = next(Path(path).name for path in paths if Path(path).name.startswith("ld"))
    options = [
        f"--mount=type=bind,src={os.path.realpath(p)},dst=/.nft/{Path(p).name},readonly" for p in paths
    ]
    return [*options, f"--entrypoint=/.nft/{loader}"], ["--library-path", "/.nft", "/.nft/nft"]


class FilteredContainers:
    def __init__(self, engine: list[str], image: str, network_filter: dict[str, Any], state: Path) -> None:
        self.engine, self.image, self.filter, self.state = engine, image, network_filter, state
        self.is_podman = engine[0] == "podman"

    def _engine(self, *arguments: str) -> str:
        return subprocess.check_output(
            [*self.engine, *arguments], text=True, stdin=subprocess.DEVNULL
        ).strip()

    def _inspect(self, container: str) -> dict[str, Any]:
        return dict(json.loads(self._engine("inspect", container))[0])

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self.state.mkdir(0o700, parents=True, exist_ok=True)
        with (self.state / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _loader(self, found: dict[str, Any]) -> list[str]:
        if self.is_podman:
            enter = ["nsenter", f"--net=/proc/{found['State']['Pid']}/ns/net", network_program("nft")]
            return [*self.engine, "unshare", *enter] if os.getuid() else enter
        options, command = _host_nft()
        options += ["--cap-drop=ALL", "--cap-add=NET_ADMIN", "--user=0", "--read-only", "--pull=never"]
        options += ["--security-opt=label=disable", f"--network=container:{found['Id']}"]
        return [*self.engine, "run", "--rm", "-i", *options, self.image, *command]

    def _filter_and_connect(self, found: dict[str, Any]) -> None:
        try:
            loader = [*self._loader(found), "-f", "-"]
            done = subprocess.run(loader, input=filter_rules(self.filter), capture_output=True, text=True)
            if done.returncode:
                raise OSError(" ".join(done.stderr.split())[:300])
        except (OSError, subprocess.CalledProcessError) as error:
            subprocess.run([*self.engine, "stop", "-t", "0", found["Id"]], capture_output=True)
            raise Refused(f"the sandbox's network was not set up: {error}. {WAY_OUT}") from None
        if not (self.is_podman or found["NetworkSettings"]["Networks"]):
            self._engine("network", "connect", "bridge", found["Id"])
        for note in self.state.glob("*.filtered"):
            if not self._is_filtered(note.stem):
                note.unlink(missing_ok=True)
        process = found["State"]["Pid"]
        (self.state / f"{found['Id']}.filtered").write_text(f"{process} {_start_time(process)}")

    def _is_filtered(self, container: str) -> bool:
        """Tells whether a container has its rules. It does not ask the engine, which would slow commands."""
        with suppress(OSError, ValueError):
            process, started = (self.state / f"{container}.filtered").read_text().split()
            return _start_time(process) == started
        return False

    def _prepare(self, found: dict[str, Any]) -> None:
        """Makes a stopped container safe to start: disconnects it on Docker, loads its rules on Podman."""
        if not self.is_podman:
            for network in found["NetworkSettings"]["Networks"] or ():
                self._engine("network", "disconnect", network, found["Id"])
            return
        if not found["State"]["Pid"]:
            self._engine("init", found["Id"])  # which makes its namespaces, and runs nothing
        self._filter_and_connect(self._inspect(found["Id"]))

    def ensure(self, container: str) -> None:
        """Loads the rules into a running container that lacks them, as after a restart by the engine."""
        if not self._is_filtered(container):
            with self._turn():
                found = self._inspect(container)
                if found["State"]["Running"] and not self._is_filtered(found["Id"]):
                    self._filter_and_connect(found)

    def start(self, container: str) -> None:
        with self._turn():
            if not (found := self._inspect(container))["State"]["Running"]:
                self._prepare(found)
                self._engine("start", container)
        self.ensure(container)

    def _attached(self, container: str) -> int:
        with self._turn():
            self._prepare(self._inspect(container))
            client = subprocess.Popen([*self.engine, "start", "--attach", "--interactive", container])
            while not self.is_podman and client.poll() is None:
                if (found := self._inspect(container))["State"]["Running"]:
                    self._filter_and_connect(found)
                    break
                time.sleep(0.05)
        return client.wait()

    def run(self, call: Call) -> int:
        """Does what the engine's `run` does, with the rules loaded, and returns its exit status."""
        is_detached, (image, *command) = ("-d",) in call.options, call.operands
        if command and not (is_detached or self.is_podman):
            command = ["sh", "-c", _WAIT_FOR_A_ROUTE, "sh", *command]
        options = [option for option in call.options if option != ("-d",)]
        created = subprocess.run(
            [*self.engine, *Call("create", options, [image, *command]).words()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        if created.returncode:
            return created.returncode
        container = created.stdout.strip()
        try:
            if not is_detached:
                return self._attached(container)
            self.start(container)
        except (Refused, subprocess.CalledProcessError):
            subprocess.run([*self.engine, "rm", "-f", container], capture_output=True)
            raise
        print(container)
        return 0
