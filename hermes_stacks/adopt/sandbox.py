"""Hermes's `terminal` section, in a stack's words."""

from typing import Any

from hermes_stacks.adopt.draft import Draft, Unset
from hermes_stacks.adopt.finding import Found
from hermes_stacks.adopt.home import from_variable, terminal_variable
from hermes_stacks.adopt.secrecy import brief, holds_a_secret
from hermes_stacks.backends import backend_named
from hermes_stacks.errors import UsageError
from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.plan.settings import FREE_TERMINAL_KEYS
from hermes_stacks.spec.stack import BACKEND_NAMES
from hermes_stacks.spec.text import overlap
from hermes_stacks.trees import MISSING, Tree

_CONTAINERS = ("docker", "singularity", "modal", "daytona", "vercel_sandbox")
# The backends to which a key means something, by how it begins.
_READ_BY = {
    **{f"{name.partition('_')[0]}_": (name,) for name in (*_CONTAINERS, "ssh")},
    "container_": _CONTAINERS,
    "persistent_shell": ("ssh",),
}


def _in_force(draft: Draft, found: Found) -> Tree:
    """Returns the terminal settings in force. Before Hermes 0.22, .env wins over config.yaml."""
    stated = {key: value for key, value in draft.home.section("terminal").items() if value is not None}
    keys = {terminal_variable(key): key for key in ("backend", *stated)}
    for name in (name for name, text in draft.variables.items() if name.startswith("TERMINAL_") and text):
        key = keys.get(name, name.removeprefix("TERMINAL_").lower())
        value = from_variable(draft.variables[name])
        draft.used_variables.add(name)
        if stated.get(key, value) == value:
            stated[key] = value
        elif Hermes(found.version).has("config_outranks_env") or name not in draft.home.env:
            draft.note("left out", name, f"Hermes took terminal.{key} from config.yaml.")
        else:
            text = (
                f"config.yaml has {brief(stated[key])}, but Hermes took {brief(value)} from {name} in .env."
            )
            draft.note("attention", f"terminal.{key}", f"{text} The stack has what was in force.")
            stated[key] = value
    draft.used.add(("terminal",))
    return stated


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


class _Terminal:
    def __init__(self, draft: Draft, found: Found) -> None:
        self.draft, self.found, self.rest = draft, found, {}
        for key, value in _in_force(draft, found).items():
            try:
                self.rest[key] = draft.expanded(value)
            except Unset as reason:
                draft.note("left out", f"terminal.{key}", str(reason))
        self.backend = str(self.rest.pop("backend", "local")).strip().lower()

    def begin(self, base: Tree) -> None:
        draft, rest = self.draft, self.rest
        if self.backend not in BACKEND_NAMES:
            raise UsageError(
                draft.home.shown(f"The backend {brief(self.backend)} is not known to hermes-stacks.")
            )
        base = base | {"backend": self.backend}
        if self.backend == "ssh":
            login = f"{rest.pop('ssh_user', '')}@{rest.pop('ssh_host', '')}:{rest.pop('ssh_port', 22)}"
            base["ssh"] = {"target": login.removesuffix(":22")}
            text = (
                f"The old Hermes named {login}. `up` logs in there as you and makes an account, so "
                "make sure that this machine is meant, and that `ssh.target` is a login of yours with sudo."
            )
            draft.note("attention", "terminal.ssh_host", text)
        if reason := draft.why_not(base, *getattr(backend_named(self.backend), "credentials", ())):
            raise UsageError(draft.home.shown(f"This Hermes cannot become a stack: {reason}."))
        if self.backend == "local":
            text = "Commands have NO SANDBOX, as before. For one, write `backend: bubblewrap` or `docker`."
            draft.note("attention", "terminal.backend", text)

    def container(self) -> None:
        offer, rest = self.draft.offer, self.rest
        if image := rest.pop(key := f"{self.backend.partition('_')[0]}_image", None):
            offer(f"terminal.{key}", {"image": str(image).removeprefix("docker://")})
        # Hermes's own defaults, which are not a stack's.
        cpus, memory = rest.pop("container_cpu", 1), rest.pop("container_memory", 5120)
        offer("terminal.container_cpu", {"limits": {"cpus": cpus or "unlimited"}})
        offer("terminal.container_memory", {"limits": {"memory": f"{memory}MiB" if memory else "unlimited"}})
        if (disk := rest.pop("container_disk", 0)) not in (0, 51200):
            offer("terminal.container_disk", {"limits": {"disk": f"{disk}MiB"}})
        if not rest.pop("container_persistent", True):
            offer("terminal.container_persistent", {"persistent": False})

    def _mount(self, volume: str) -> None:
        source, target, options = (*volume.split(":"), "", "")[:3]
        key, private = f"terminal.docker_volumes {source}", (self.found.user_home, self.draft.home.path)
        if source.startswith("~") or any(overlap(source, path) for path in private if path):
            text = (
                "It overlaps the old user's home. Move the files to a folder of their own, and add `mounts`."
            )
            return self.draft.note("left out", key, text)
        mount = {"source": source, "target": target} | (
            {} if "ro" in options.split(",") else {"writable": True}
        )
        if self.draft.offer(key, {"mounts": [*self.draft.values.get("mounts", []), mount]}):
            self.draft.note("attention", key, "The stack's account must be allowed to use this folder.")
        return None

    def _flag(self, flag: str) -> None:
        name, draft = flag.partition("=")[0], self.draft
        if flag in ("--network=none", "--net=none"):
            draft.offer(name, {"network": "none"})
        elif name == "--pids-limit":
            draft.offer(name, {"limits": {"processes": flag.partition("=")[2]}})
        elif holds_a_secret((), flag) or draft.why_not(
            {"docker": {"extra_args": [*draft.values.get("docker", {}).get("extra_args", []), flag]}}
        ):
            shown = name if name.startswith("-") else "(a value)"
            draft.note(
                "left out", f"terminal.docker_extra_args {shown}", "A stack allows only harmless flags."
            )

    def docker(self) -> None:
        draft, rest = self.draft, self.rest
        if not rest.pop("docker_network", True):
            draft.offer("terminal.docker_network", {"network": "none"})
        if "podman" in draft.variables.get("HERMES_DOCKER_BINARY", ""):
            draft.offer("HERMES_DOCKER_BINARY", {"docker": {"runtime": "podman"}})
            draft.used_variables.add("HERMES_DOCKER_BINARY")
        for volume in _items(rest.pop("docker_volumes", None)):
            self._mount(str(volume))
        flags: list[str] = []
        for word in map(str, _items(rest.pop("docker_extra_args", None))):
            is_value = flags and not word.startswith("-") and "=" not in flags[-1]
            flags.append(f"{flags.pop()}={word}" if is_value else word)
        for flag in flags:
            self._flag(flag)
        if isinstance(rest.get("docker_env"), dict):
            for name, value in rest.pop("docker_env").items():
                path = ("terminal", "docker_env", name)
                draft.offer(".".join(path), {"env": {name: draft.without_secrets(path, value)}})
        self.variables("docker_forward_env")

    def variables(self, key: str) -> None:
        for name in map(str, _items(self.rest.pop(key, None))):
            self.draft.offer(f"terminal.{key} {name}", {"env": {name: {"secret": name}}})

    def others(self) -> None:
        draft, defaults = self.draft, self.found.defaults.get("terminal", {})
        if (timeout := self.rest.pop("timeout", 180)) != 180:
            draft.offer("terminal.timeout", {"timeout": f"{timeout}s"})
        self.rest.pop("cwd", None)  # the note on the workspace speaks of it
        for key, value in self.rest.items():
            readers = next(
                (names for start, names in _READ_BY.items() if key.startswith(start)), BACKEND_NAMES
            )
            if value == defaults.get(key, MISSING) or (value in ([], {}, "") and key not in defaults):
                continue
            if key in FREE_TERMINAL_KEYS:
                part = draft.without_secrets(("terminal",), {key: value})
                draft.offer(f"terminal.{key}", {"settings": {"terminal": part}})
            elif self.backend in readers:
                draft.note("left out", f"terminal.{key}", "hermes-stacks manages this setting itself.")
            else:
                draft.note("left out", f"terminal.{key}", f"It has no effect on the {self.backend} backend.")


def carry_sandbox(draft: Draft, found: Found, base: Tree) -> None:
    """Adds `base`, the backend and the terminal settings to the draft.

    This is the first step, since no stack is valid without its backend.
    """
    terminal = _Terminal(draft, found)
    terminal.begin(base)
    if terminal.backend in _CONTAINERS:
        terminal.container()
    if terminal.backend == "docker":
        terminal.docker()
    terminal.variables("env_passthrough")
    terminal.others()
