"""Stands between Hermes and the container engine, as HERMES_DOCKER_BINARY.

Hermes drops its limits when a trial run fails, leaves out extra arguments when a file tool creates the
container, reuses containers across homes and settings, and hands commands any variable that a skill declares.
So each call is rebuilt here from the policy beside this file, and reaches only the stack's own containers.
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

from hermes_stacks.backends.docker.host.calls import Call, read_call
from hermes_stacks.backends.docker.host.network import FilteredContainers
from hermes_stacks.host_agent.launcher.authorities import BUNDLE_IN_CONTAINER, host_bundle, trust_variables
from hermes_stacks.host_agent.sandbox.guard_log import FOR_HERMES, Refused, tell_operator, tell_withheld
from hermes_stacks.host_agent.sandbox.hermes_mounts import further_mounts, sandbox_folder, shared_source
from hermes_stacks.host_agent.sandbox.liveness import lasting_faults, sandbox_fault
from hermes_stacks.host_agent.sandbox.shell import SHELL, say_it_is_new, terminal_kind
from hermes_stacks.host_agent.system.deletion import refuse_mounts
from hermes_stacks.host_agent.system.env_file import stack_variables

_SLIRP = "--network=slirp4netns"
_REPLACED = (
    *("--cap-add", "--cap-drop", "--security-opt", "--cpus", "--memory", "--pids-limit"),
    *("--network", "--pull"),
)
# On root's engine, Hermes gives the account the files that a sandbox's root made, from a passing container.
_HAND_BACK = ("--entrypoint", "")
_HAND_BACK_VARIABLES = ("PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LD_PRELOAD=", "LD_LIBRARY_PATH=")
_NETWORK_FLAGS = ("--network", "--dns", "--add-host")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Guard:
    def __init__(self, policy: dict[str, Any], image_id: str = "") -> None:
        self.policy = policy
        # By its id, since anyone who can use the engine can move a tag.
        self.image = image_id or policy["image"]
        self.home = Path(policy["home"]).resolve()
        self.engine: list[str] = policy["engine"]
        self.volumes = [volume.split(":") for volume in policy["volumes"]]
        self.stack_label = "hermes-stacks.home=" + _digest(policy["home"])
        self.policy_label = "hermes-stacks.policy=" + _digest(json.dumps(policy, sort_keys=True))
        self.filtered = (
            FilteredContainers(self.engine, self.image, policy["filter"], Path(policy["state"]))
            if "filter" in policy
            else None
        )

    def _ask(self, *arguments: str) -> str:
        return subprocess.check_output([*self.engine, *arguments], text=True, stdin=subprocess.DEVNULL)

    def _podman_version(self) -> int:
        """Returns Podman's major version, or 0 for Docker.

        It asks each time, since the host may upgrade Podman after `up`.
        """
        if self.engine[0] != "podman":
            return 0
        answer = subprocess.check_output(["podman", "--version"], text=True)
        return int(answer.split()[2].partition(".")[0])

    def _flags(self) -> list[str]:
        flags: list[str] = self.policy["flags"]
        if _SLIRP in flags and self._podman_version() >= 6:  # which has only pasta
            return ["--network=pasta" if flag == _SLIRP else flag for flag in flags]
        return flags

    def _is_own_image(self, name: str) -> bool:
        return name == self.policy["image"] or name.removeprefix("sha256:") == self.image.removeprefix(
            "sha256:"
        )

    def _own_image(self, names: list[str]) -> str:
        if len(names) != 1 or not self._is_own_image(names[0]):
            raise Refused(f"the stack's only image is {self.policy['image']}")
        return self.image

    def _own_containers(self, names: list[str], otherwise: str = "") -> list[str]:
        """Returns those of the named containers that are the stack's. On an engine of its own, all are.

        If none is, it prints `otherwise` and exits.
        """
        if self.policy["rootless"]:
            return names
        listing = [
            "ps",
            "-a",
            "--no-trunc",
            f"--filter=label={self.stack_label}",
            "--format={{.ID}} {{.Names}}",
        ]
        rows = [line.split() for line in self._ask(*listing).splitlines()]
        found = [row[0] for name in names for row in rows if name in (*row, row[0][:12])]
        if not found:  # as the engine answers: on these words, Hermes makes a new one
            sys.stdout.write(otherwise)
            sys.exit(f"hermes-stacks: No such container in this stack: {' '.join(names)}")
        return found

    def _keeps_variable(self, setting: str) -> bool:
        """Tells whether to pass on a `-e` option, and logs a variable that the stack does not list.

        The listed ones are dropped too: a container has them from its start, with the stack's values.
        """
        if setting in _HAND_BACK_VARIABLES:
            return True
        name = setting.partition("=")[0]
        if name not in (*self.policy["variables"], *self.policy["secret_variables"]):
            tell_withheld(self.home, name)
        return False

    def _volume(self, volume: str) -> list[tuple[str, ...]]:
        """Returns the option that takes the place of one that Hermes asked for, if any does."""
        if not (parts := re.fullmatch(r"(/[^:]*):(/[^:]*)(:\w+)?", volume)):
            raise Refused(f"the stack does not mount {volume}")
        target = os.path.normpath(parts[2])
        if target in (ours[1] for ours in self.volumes):
            return []
        if parts[3] != ":ro":
            return [("-v", f"{sandbox_folder(self.home, parts[1])}:{target}")]
        source = shared_source(self.policy, parts[1], target)
        return [("-v", f"{source}:{target}:ro")] if source else []

    def _hand_back_option(self, flag: str, value: str) -> tuple[str, str]:
        if flag == "--volumes-from":
            return flag, self._own_containers([value])[0]
        if not (bind := re.fullmatch(r'type=bind,src=(/[^,"]+),dst=/(root|workspace)', value)):
            raise Refused(f"the stack does not mount {value}")
        return flag, f"type=bind,src={sandbox_folder(self.home, bind[1])},dst=/{bind[2]}"

    def _keeps(self, flag: str, value: str = "") -> bool:
        if flag == "-e":
            return self._keeps_variable(value)
        if flag == "--tmpfs":  # Podman refuses a repeated path
            return value.split(":")[0] not in (*self.policy["tmpfs"], "/workspace")
        if flag in ("--volumes-from", "--mount") or (flag == "--entrypoint" and value):
            raise Refused(f"the stack does not allow `run {flag}`")
        return flag not in _REPLACED

    def _sandbox_flags(self) -> list[str]:
        policy = self.policy
        secrets = stack_variables(policy | {"variables": {}})
        os.environ.update(secrets)  # the engine's client takes them from here, so `ps` never shows them
        trust = {name: path for name, path in trust_variables().items() if name not in secrets}
        return [
            f"--label={self.policy_label}",
            *self._flags(),
            *(f"--volume={volume}" for volume in policy["volumes"]),
            *([f"--volume={host_bundle()}:{BUNDLE_IN_CONTAINER}:ro"] if trust else []),
            *(f"--env={name}={value}" for name, value in (trust | policy["variables"]).items()),
            *(f"--env={name}" for name in secrets),
        ]

    def _run(self, call: Call) -> Call:
        image = self._own_image(call.operands[:1])
        hands_back = _HAND_BACK in call.options and ("--rm",) in call.options
        options: list[tuple[str, ...]] = []
        for option in call.options:
            if hands_back and option[0] in ("--volumes-from", "--mount"):
                options.append(self._hand_back_option(*option))
            elif option[0] == "-v":
                options += self._volume(option[1])
            elif self._keeps(*option):
                options.append(option)
        ours = [f"--label={self.stack_label}"]
        ours += [f"--tmpfs={path}:{how}" for path, how in self.policy["tmpfs"].items()]
        if hands_back:  # as confined as a sandbox, and without its network, mounts and variables
            ours += [flag for flag in self.policy["flags"] if not flag.startswith(_NETWORK_FLAGS)]
            ours += ["--network=none"]
        else:
            given = [option[1].split(":") for option in options if option[0] == "-v"]
            further = further_mounts(Path(self.policy["home"]), {each[1]: Path(each[0]) for each in given})
            ours += [f"--volume={source}:{target}:ro" for target, source in further.items()]
            ours += self._sandbox_flags()
            if self.filtered and not {("-d",), ("-i",)} & set(options):  # Hermes's trial of the limits
                ours = [*(flag for flag in ours if not flag.startswith(_NETWORK_FLAGS)), "--network=none"]
        return Call("run", [*options, tuple(ours)], [image, *call.operands[1:]])

    def _exec(self, call: Call) -> Call:
        kept = call._replace(options=[option for option in call.options if self._keeps(*option)])
        return kept._replace(operands=[self._own_containers(call.operands[:1])[0], *call.operands[1:]])

    def rebuilt(self, call: Call) -> Call:
        if call.command in ("--version", "version", "info", "ps"):
            own = [(f"--filter=label={self.policy_label}",)] if call.command == "ps" else []
            return Call(call.command, [*own, *call.options], [])
        if not call.operands:
            raise Refused(f"`{call.command}` names nothing")
        if call.command == "run":
            return self._run(call)
        if call.command == "exec":
            return self._exec(call)
        if call.command == "image inspect":
            return call._replace(operands=[self._own_image(call.operands)])
        if call.command == "inspect" and not call.options:
            return call._replace(operands=self._own_containers(call.operands, otherwise="[]\n"))
        return call._replace(operands=self._own_containers(call.operands))

    def pass_on(self, call: Call) -> NoReturn:
        """Hands a rebuilt call to the engine. No container gets a network before it has its filter."""
        if self.filtered and call.command == "run" and "--network=none" not in call.options[-1]:
            sys.exit(self.filtered.run(call))
        if self.filtered and call.command == "start":
            for container in call.operands:
                self.filtered.start(container)
                print(container)
            sys.exit(0)
        if self.filtered and call.command == "exec":
            self.filtered.ensure(call.operands[0])
        os.execvp(self.engine[0], [*self.engine, *call.words()])

    def image_names(self, containers: list[str]) -> list[str]:
        """Returns each container's image, with the stack's own spelled as in Hermes's settings.

        We run it by id, and Hermes replaces a container whose image is spelled otherwise.
        """
        found = self._ask("inspect", "--format={{.Image}}", *containers).split()
        return [self.policy["image"] if self._is_own_image(image) else image for image in found]

    def containers(self, *labels: str, every: bool = False) -> list[str]:
        """Lists the ids of the stack's containers that have the labels.

        `every` counts all containers as the stack's, whoever made them, as suits an engine of its own.
        """
        filters = [f"--filter=label={label}" for label in (*([] if every else [self.stack_label]), *labels)]
        return self._ask("ps", "-aq", *filters).split()

    def _fault(self, container: dict[str, Any]) -> str:
        if container["State"]["Status"] != "running":  # Hermes starts a stopped one again
            return "is paused" if container["State"]["Status"] == "paused" else ""
        if self.engine == ["docker"] and not container["NetworkSettings"]["Networks"]:
            return "has lost its network"
        binds = {volume[1]: volume[0] for volume in self.volumes}
        for mount in container["Mounts"]:
            if Path(mount["Source"]).resolve().is_relative_to(self.home / "sandboxes"):
                binds[mount["Destination"]] = mount["Source"]
        enter = [*self.engine, "exec", "-w", "/", container["Id"]]
        return sandbox_fault(enter, container["Config"]["WorkingDir"] or "/", binds)

    def _described(self, *arguments: str) -> list[dict[str, Any]]:
        """Runs an `inspect` and parses its output. An object that is gone makes it fail, and is left out."""
        listing = subprocess.run([*self.engine, *arguments], capture_output=True, text=True).stdout
        return list(json.loads(listing or "[]"))

    def _sandboxes(self) -> list[dict[str, Any]]:
        found = self.containers(self.policy_label, "hermes-agent=1")
        return self._described("inspect", *found) if found else []

    def shell(self, command: list[str]) -> Call:
        """Returns the call that runs the command for `hermes-stacks shell`.

        It uses the container that the agent's chats share, or else the newest of its others, or a new one.
        """
        tasks = {each["Config"]["Labels"].get("hermes-task-id", ""): each["Id"] for each in self._sandboxes()}
        own = [task for task in tasks if not task.startswith("verify-") and "backend-probe" not in task]
        how = [
            "-i",
            *(["-t", f"--env=TERM={terminal_kind()}"] if os.isatty(0) else []),
            "--workdir=/workspace",
        ]
        if not own:
            say_it_is_new()
            new = self._run(Call("run", [("--rm",), ("-i",)], [self.image, *command]))
            return new._replace(options=[tuple(how), *new.options])
        container = tasks.get("default") or tasks[own[0]]
        self.filtered.start(container) if self.filtered else self._ask("start", container)
        return Call("exec", [tuple(how)], [container, *command])

    def stop(self) -> None:
        if found := self.containers(every=self.policy["rootless"]):
            self._ask("stop", "-t", "3", *found)

    def remove_image(self, image: str) -> bool:
        """Removes an image, and returns whether it is gone or is somebody else's too.

        On a shared engine, only our own tags are removed.
        """
        for found in self._described("image", "inspect", image):
            tags = found["RepoTags"] or []
            ours = [tag for tag in tags if tag.startswith("localhost/hermes-stacks/")]
            if names := (tags or [image]) if self.policy["rootless"] else ours:
                return not subprocess.run([*self.engine, "rmi", *names], capture_output=True).returncode
        return True

    def faults(self, names: set[str] | None) -> dict[str, str]:
        """Returns the fault of each broken container that Hermes would use, by name."""
        named = {container["Name"].lstrip("/"): container for container in self._sandboxes()}
        faults = {name: self._fault(each) for name, each in named.items() if names is None or name in names}
        return {name: fault for name, fault in faults.items() if fault}

    def remove(self, *labels: str) -> None:
        if found := self.containers(*labels, every=self.policy["rootless"]):
            self._ask("rm", "-f", "-v", *(["--time=0"] if self._podman_version() >= 4 else []), *found)

    def discard(self, task: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", task):
            raise Refused(f"{task} cannot name a task")
        self.remove(f"hermes-task-id={task}")
        folder = self.home / "sandboxes" / "docker" / task
        refuse_mounts(folder)
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():  # what the container's root made, only a container can delete
            mount = ["--network=none", f"--volume={folder}:/gone", "--user=0", "--entrypoint=rm"]
            self._ask("run", "--rm", *mount, "--security-opt=label=disable", self.image, "-rf", "/gone/home")
            shutil.rmtree(folder)


def serve(guard: Guard, arguments: list[str]) -> None:
    socket = Path(f"/run/user/{os.getuid()}/docker.sock")
    own_daemon = guard.policy["rootless"] and guard.engine == ["docker"]
    os.environ["PODMAN_IGNORE_CGROUPSV1_WARNING"] = "1"  # it would begin the output of every command
    if own_daemon:
        os.environ.update(DOCKER_HOST=f"unix://{socket}", DOCKER_CONTEXT="")
    has_engine = shutil.which(guard.engine[0]) and (not own_daemon or socket.exists())
    lines = []
    if arguments == ["list-sandboxes"]:
        lines = guard.containers(every=guard.policy["rootless"])
    elif arguments == ["broken-sandboxes"]:
        lines = lasting_faults(guard.faults) if has_engine else []
    elif arguments == ["remove-sandboxes"]:
        if has_engine:
            guard.remove()
    elif arguments == ["stop-sandboxes"]:
        if has_engine:
            guard.stop()
    elif arguments[:1] == ["remove-images"] and FOR_HERMES not in os.environ:
        lines = [image for image in arguments[1:] if image != guard.image and guard.remove_image(image)]
    elif arguments[:1] == [SHELL]:
        guard.pass_on(guard.shell(arguments[1:]))
    elif len(arguments) == 2 and arguments[0] == "discard-task":
        guard.discard(arguments[1])
    else:
        call = guard.rebuilt(read_call(arguments))
        if call.command != "inspect" or call.options != [("--format", "{{.Config.Image}}")]:
            guard.pass_on(call)
        lines = guard.image_names(call.operands)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _run(script: Path, arguments: list[str]) -> None:
    policy = json.loads(Path(f"{script}.json").read_text("utf-8"))
    try:
        serve(Guard(policy, script.with_name("image-id").read_text().strip()), arguments)
    except Refused as reason:
        # Hermes keeps only the exit status of most calls.
        tell_operator(policy["home"], f"refused a call of the container engine: {reason}")
        print(f"hermes-stacks: refused: {reason}", file=sys.stderr)
        sys.exit(125)


def main() -> None:
    try:
        _run(Path(sys.argv[0]), sys.argv[1:])
    except subprocess.CalledProcessError as error:  # the engine has said why
        sys.exit(error.returncode)
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"hermes-stacks: the container guard failed: {error}")
