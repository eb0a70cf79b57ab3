"""Stands between Hermes and the container engine, as HERMES_DOCKER_BINARY.

Hermes drops its limits when a trial run fails, leaves out extra arguments when a file tool creates the
container, and reuses containers across homes and settings. So every `run` is rebuilt here from the policy
beside this file, and every `ps` sees only the containers that were made under that policy.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from .adapters import PRIVATE
from .env_file import read_env

_SLIRP = "--network=slirp4netns"
_SWITCHES = {"-d", "-i", "--init", "--rm"}
_KEPT = {"--name", "--label", "-w", "--user", "--shm-size", "-e", "--tmpfs", "-v"}
_REPLACED = {"--cap-add", "--cap-drop", "--security-opt", "--cpus", "--memory", "--pids-limit", "--network"}


def refuse(reason: str) -> NoReturn:
    print(f"hermes-stacks: refused to start a container: {reason}", file=sys.stderr)
    sys.exit(125)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def is_hermes_own(home: Path, source: Path, target: str, writable: bool) -> bool:
    """What Hermes mounts by itself: a sandbox's folders, skills, caches, and files that skills declare."""
    if writable or source.is_relative_to(home / "sandboxes"):
        return source.is_relative_to(home / "sandboxes")
    if source.is_relative_to(home):
        return source != home and not f"{source.relative_to(home)}/".startswith(PRIVATE)
    is_skills = re.match(r"/root/\.hermes/(external_)?skills(/|$)", target)
    return bool(is_skills) and not home.is_relative_to(source) and not source.is_relative_to("/run")


class Guard:
    def __init__(self, policy: dict[str, Any], image_id: str = "") -> None:
        self.policy = policy
        # By its id, since anyone who can use the engine can move a tag.
        self.image = image_id or policy["image"]
        self.home = Path(policy["home"]).resolve()
        self.engine: list[str] = policy["engine"]
        self.stack_label = "hermes-stacks.home=" + _digest(policy["home"])
        self.policy_label = "hermes-stacks.policy=" + _digest(json.dumps(policy, sort_keys=True))

    def _podman_version(self) -> int:
        """The major one, or 0 for Docker. Asked each time, since the host may upgrade it after `up`."""
        if self.engine[0] != "podman":
            return 0
        answer = subprocess.check_output(["podman", "--version"], text=True)
        return int(answer.split()[2].partition(".")[0])

    def _flags(self) -> list[str]:
        flags: list[str] = self.policy["flags"]
        if _SLIRP in flags and self._podman_version() >= 6:  # which has only pasta
            return ["--network=pasta" if flag == _SLIRP else flag for flag in flags]
        return flags

    def _keeps_volume(self, volume: str) -> bool:
        source, target, *options = volume.split(":")
        if target in (ours.split(":")[1] for ours in self.policy["volumes"]):
            return False
        allowed = is_hermes_own(self.home, Path(source).resolve(), target, writable=options != ["ro"])
        return allowed or refuse(f"the stack does not mount {source}")

    def _keeps(self, flag: str, value: str) -> bool:
        if flag == "-v":
            return self._keeps_volume(value)
        if flag == "--tmpfs":  # Podman refuses a repeated path
            return value.split(":")[0] not in (*self.policy["tmpfs"], "/workspace")
        return flag in _KEPT

    def _secrets(self) -> dict[str, str]:
        if not self.policy["secret_variables"]:
            return {}
        values = read_env(self.policy["home"])
        return {name: values[secret] for name, secret in self.policy["secret_variables"].items()}

    def run_arguments(self, arguments: list[str]) -> list[str]:
        kept, rest = [], list(arguments)
        while rest and rest[0].startswith("-"):
            flag, joined, value = rest.pop(0).partition("=")
            if flag in _SWITCHES and not joined:
                kept.append(flag)
            elif flag not in _KEPT | _REPLACED:
                refuse(f"the stack does not allow {flag}")
            elif self._keeps(flag, value := value if joined else rest.pop(0)):
                kept += [flag, value]
        policy, secrets = self.policy, self._secrets()
        if rest[:1] == [policy["image"]]:
            rest[0] = self.image
        os.environ.update(secrets)  # the engine's client takes them from here, so `ps` never shows them
        return [
            *kept,
            *(f"--label={label}" for label in (self.stack_label, self.policy_label)),
            *self._flags(),
            *(f"--tmpfs={path}:{options}" for path, options in policy["tmpfs"].items()),
            *(f"--volume={volume}" for volume in policy["volumes"]),
            *(f"--env={name}={value}" for name, value in policy["variables"].items()),
            *(f"--env={name}" for name in secrets),
            *rest,
        ]

    def containers(self, *labels: str, every: bool = False) -> list[str]:
        """On an engine of the stack's own, `every` container is the stack's, whoever made it."""
        filters = [f"--filter=label={label}" for label in (*([] if every else [self.stack_label]), *labels)]
        return subprocess.check_output([*self.engine, "ps", "-aq", *filters], text=True).split()

    def remove(self, *labels: str) -> None:
        if found := self.containers(*labels, every=self.policy["rootless"]):
            at_once = ["--time=0"] if self._podman_version() >= 4 else []
            subprocess.run(
                [*self.engine, "rm", "-f", "-v", *at_once, *found], check=True, stdout=subprocess.DEVNULL
            )

    def discard(self, task: str) -> None:
        self.remove(f"hermes-task-id={task}")
        folder = self.home / "sandboxes" / "docker" / task
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():  # what the container's root made, only a container can delete
            mount = ["--network=none", f"--volume={folder}:/gone", "--user=0", "--entrypoint=rm"]
            mount += ["--security-opt=label=disable"]
            command = [*self.engine, "run", "--rm", *mount, self.image, "-rf", "/gone/home"]
            subprocess.run(command, check=True)
            shutil.rmtree(folder)


def main(arguments: list[str]) -> None:
    image_id = Path(sys.argv[0]).with_name("image-id").read_text().strip()
    guard = Guard(json.loads(Path(sys.argv[0] + ".json").read_text("utf-8")), image_id)
    socket = Path(f"/run/user/{os.getuid()}/docker.sock")
    own_daemon = guard.policy["rootless"] and guard.engine == ["docker"]
    os.environ["PODMAN_IGNORE_CGROUPSV1_WARNING"] = "1"  # it would begin the output of every command
    if own_daemon:
        os.environ.update(DOCKER_HOST=f"unix://{socket}", DOCKER_CONTEXT="")
    command, *rest = arguments or ["help"]
    if command == "list-sandboxes":
        print(*guard.containers(every=guard.policy["rootless"]), sep="\n")
    elif command == "remove-sandboxes":
        if shutil.which(guard.engine[0]) and (socket.exists() or not own_daemon):
            guard.remove()
    elif command == "discard-task":
        guard.discard(rest[0])
    else:
        if command in ("run", "create"):
            rest = guard.run_arguments(rest)
        elif command == "ps":
            rest = [f"--filter=label={guard.policy_label}", *rest]
        os.execvp(guard.engine[0], [*guard.engine, command, *rest])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OSError, KeyError, subprocess.CalledProcessError) as error:
        sys.exit(f"hermes-stacks: the container guard failed: {error}")
