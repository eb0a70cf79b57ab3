"""Stands between Hermes and Apptainer, as the first `apptainer` on Hermes's PATH.

Hermes has no settings for binds, network or variables, and its `exec` hands commands its whole environment,
secrets included. So each call is rebuilt here from the policy beside this file.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from hermes_stacks.host_agent.launcher.authorities import BUNDLE_IN_CONTAINER, host_bundle, trust_variables
from hermes_stacks.host_agent.sandbox.guard_log import Refused
from hermes_stacks.host_agent.sandbox.hermes_mounts import further_mounts, shared_source
from hermes_stacks.host_agent.sandbox.liveness import lasting_faults, sandbox_fault
from hermes_stacks.host_agent.sandbox.private_network import connect_process
from hermes_stacks.host_agent.sandbox.shell import SHELL, say_it_is_new, terminal_kind
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.system.env_file import stack_variables

_SWITCHES = {"--containall", "--no-home", "--writable-tmpfs"}
_REPLACED = {"--overlay", "--memory", "--cpus"}
_INHERITED = ("HOME", "USER", "LOGNAME", "LANG", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR")
_HERMES_FILES = "/root/.hermes/"


def refuse(reason: str) -> NoReturn:
    print(f"hermes-stacks: refused to run Apptainer: {reason}", file=sys.stderr)
    sys.exit(125)


def _instance_name(name: str) -> str:
    return name if re.fullmatch(r"\w[\w-]*", name) else refuse(f"{name} cannot name an instance")


def _delete(folder: Path) -> None:
    with contextlib.suppress(OSError):
        remove_tree(folder)


def _is_own_process(pid: str) -> bool:
    try:
        return Path("/proc", pid).stat().st_uid == os.getuid()
    except OSError:
        return False


class Guard:
    def __init__(self, policy: dict[str, Any], own_folder: Path) -> None:
        self.policy = policy
        self.home = Path(policy["home"]).resolve()
        # A cluster's nodes share their folders, and not their processes.
        self.folders = Path(policy["scratch"], "instances", os.uname().nodename)
        path = [entry for entry in os.get_exec_path() if Path(entry).resolve() != own_folder.resolve()]
        self.program = shutil.which(policy["program"], path=os.pathsep.join(path))
        self.environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.environment["PATH"] = os.pathsep.join([os.path.dirname(self.program or "/usr/bin/"), *path])
        # With a list of instances of its own, a stack cannot enter or stop any other.
        self.environment["APPTAINER_CONFIGDIR"] = policy["state"]
        if (bus := Path(os.environ.get("XDG_RUNTIME_DIR", "/nonexistent"), "bus")).is_socket():
            self.environment["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={bus}"  # limits go through systemd

    def command(self, *arguments: str) -> list[str]:
        if not self.program:
            refuse(f"{self.policy['program']} was not found. Set singularity.path, and run `up`")
        return [self.program, "--silent", *arguments]

    def call(self, *arguments: str, **variables: str) -> int:
        return subprocess.call(self.command(*arguments), env=self.environment | variables, cwd="/")

    def variables(self) -> dict[str, str]:
        """Returns the commands' variables for Apptainer's environment, where `ps` never shows them."""
        variables = trust_variables() | stack_variables(self.policy)
        return {f"APPTAINERENV_{name}": value for name, value in variables.items()}

    def _stack_binds(self) -> list[list[str]]:
        """Lists the source, target and mode of each of the stack's binds."""
        return [f.partition("=")[2].split(":") for f in self.policy["flags"] if f.startswith("--bind=")]

    def _checked_bind(self, bind: str) -> list[tuple[Path, str]]:
        """Returns the source and target to mount, if any, for a bind that Hermes asked for, or refuses it.

        Hermes shows commands its skills, and the credential files that they declare.
        """
        match = re.fullmatch(r"([^:,]+):([^:,]+):ro", bind)
        if match and (target := os.path.normpath(match[2])).startswith(_HERMES_FILES):
            source = shared_source(self.policy, match[1], target)
            return [(source, target)] if source else []
        refuse(f"the stack does not mount {bind}")

    def _hermes_binds(self, options: list[str]) -> list[tuple[Path, str]]:
        binds = []
        while options:
            flag = options.pop(0)
            if flag == "--bind" and options:
                binds += self._checked_bind(options.pop(0))
            elif flag in _REPLACED and options:
                options.pop(0)
            elif flag not in _SWITCHES:
                refuse(f"the stack does not allow {flag}")
        return binds

    def _container(self, folder: Path, binds: list[tuple[Path, str]]) -> list[str]:
        """Makes a container's folders, and returns Apptainer's options and the image.

        The folders are on disk, since Apptainer's own would share 64 MiB of memory.
        """
        for name in ("home", "empty"):
            (folder / name).mkdir(parents=True)
        os.chmod(self.policy["scratch"], 0o700)  # it may be on storage that a cluster's users share
        for source, target in (bind for bind in binds if bind[1].startswith("/root/")):
            point = folder / "home" / os.path.relpath(target, "/root")
            (point if source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            point.touch()
        if bundle := host_bundle():  # always, since each command gets its variables anew
            binds = [*binds, (Path(bundle), BUNDLE_IN_CONTAINER)]
        return [
            *self.policy["flags"],
            f"--home={folder}/home:/root",
            f"--workdir={folder}",
            # The account owns its cgroups, so a command that saw them could lift its own limits.
            f"--bind={folder}/empty:/sys/fs/cgroup:ro",
            *(f"--bind={source}:{target}:ro" for source, target in binds),
            self.policy["image"],
        ]

    def _exec(self, *arguments: str) -> list[str]:
        return ["exec", "--cleanenv", "--no-eval", f"--pwd={self.policy['workdir']}", *arguments]

    def start(self, options: list[str], name: str) -> int:
        binds = self._hermes_binds(options)
        further = further_mounts(self.home, {target: source for source, target in binds})
        binds += [(source, target) for target, source in further.items()]
        for folder in self.folders.glob("*.*"):  # what a killed Hermes left
            owner, _, abandoned = folder.name.partition(".")
            if not Path("/proc", owner).exists():
                self.stop(abandoned)
        folder = self.folders / f"{os.getppid()}.{name}"
        if not (status := self._start_instance(folder, binds, name)):
            (folder / "started").touch()
        return status

    def _start_instance(self, folder: Path, binds: list[tuple[Path, str]], name: str) -> int:
        if status := self.call("instance", "start", *self._container(folder, binds), name):
            _delete(folder)
        elif "filter" in self.policy:
            (process,) = (each["pid"] for each in self.instances() if each["instance"] == name)
            if not connect_process(process, self.policy["filter"]):
                self.stop(name)
                return 125
        return status

    def enter(self, name: str, command: list[str]) -> NoReturn:
        line = self.command(*self._exec(f"instance://{name}", *command))
        os.execve(line[0], line, self.environment | self.variables())

    def run_once(self, command: list[str]) -> int:
        name = f"once-{os.getpid()}"
        folder = self.folders / f"{os.getpid()}.{name}"
        if "filter" in self.policy:  # only an instance can be connected before its command runs
            try:
                status = self._start_instance(folder, [], name)
                return status or self.call(*self._exec(f"instance://{name}", *command), **self.variables())
            finally:
                self.stop(name)
        try:
            return self.call(*self._exec(*self._container(folder, []), *command), **self.variables())
        finally:
            _delete(folder)

    def shell(self, command: list[str]) -> int:
        """Runs the command in the oldest instance, since a proof's comes and goes, or else in a new one."""
        running = {each["instance"] for each in self.instances()}
        started = sorted(self.folders.glob("*.*/started"), key=os.path.getmtime)
        self.environment["APPTAINERENV_TERM"] = terminal_kind()
        for name in (each.parent.name.partition(".")[2] for each in started):
            if name in running:
                self.enter(name, command)
        say_it_is_new()
        for number in (signal.SIGINT, signal.SIGQUIT):  # they are for the shell
            signal.signal(number, lambda *_: None)
        return self.run_once(command)

    def instances(self) -> list[dict[str, Any]]:
        listing = subprocess.check_output(self.command("instance", "list", "--json"), env=self.environment)
        return list(json.loads(listing)["instances"])

    def faults(self, names: set[str] | None) -> dict[str, str]:
        binds = {target: source for source, target, _ in self._stack_binds()}
        running, faults = [each["instance"] for each in self.instances()], {}
        for name in (name for name in running if names is None or name in names):
            enter = self.command("exec", "--cleanenv", "--no-eval", "--pwd=/", f"instance://{name}")
            faults[name] = sandbox_fault(enter, self.policy["workdir"], binds, self.environment)
        for started in self.folders.glob("*.*/started"):
            owner, _, name = started.parent.name.partition(".")
            if name not in running and (names is None or name in names) and _is_own_process(owner):
                faults[name] = "has ended, and the Hermes that uses it does not start another"
        return {name: fault for name, fault in faults.items() if fault}

    def stop(self, name: str) -> int:
        """Stops the instance, or all of them for `*`, and deletes its folders and logs."""
        running = self.program and any(name in ("*", each["instance"]) for each in self.instances())
        if running and (status := self.call("instance", "stop", "--force", name)):
            return status
        for folder in self.folders.glob(f"*.{name}"):
            _delete(folder)
        logs = Path(self.policy["state"], "instances", "logs", self.folders.name)
        for log in logs.glob(f"*/{name}.*"):
            log.unlink(missing_ok=True)
        return 0


def _run(arguments: list[str]) -> int:
    guard = Guard(json.loads(Path(sys.argv[0] + ".json").read_text("utf-8")), Path(sys.argv[0]).parent)
    if arguments in (["version"], ["--version"]):
        return guard.call(*arguments)
    if arguments[:2] == ["instance", "start"] and len(arguments) >= 4:
        return guard.start(arguments[2:-2], _instance_name(arguments[-1]))
    if arguments[:2] == ["instance", "stop"] and len(arguments) == 3:
        return guard.stop(_instance_name(arguments[2]))
    if len(arguments) > 2 and arguments[0] == "exec" and arguments[1].startswith("instance://"):
        guard.enter(_instance_name(arguments[1].removeprefix("instance://")), arguments[2:])
    if arguments[:1] == [SHELL]:
        return guard.shell(arguments[1:])
    if arguments[:1] == ["run-once"]:
        return guard.run_once(arguments[1:])
    if arguments == ["remove-sandboxes"]:
        return guard.stop("*")
    if arguments == ["broken-sandboxes"]:
        sys.stdout.writelines(f"{line}\n" for line in (lasting_faults(guard.faults) if guard.program else ()))
        return 0
    if arguments == ["list-sandboxes"]:
        print(json.dumps(guard.instances()))
        return 0
    refuse(f"the stack does not allow `{' '.join(arguments[:2])}`")


def main() -> None:
    try:
        sys.exit(_run(sys.argv[1:]))
    except Refused as reason:
        refuse(str(reason))
    except (OSError, KeyError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"hermes-stacks: the Apptainer guard failed: {error}")
