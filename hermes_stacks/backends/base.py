"""What a backend is given, and what it gives back."""

import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import PlainSerializer

from hermes_stacks.backends.keys import HANDLED_FOR_ALL, unnamed_keys
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.routes import Brokerage, brokerage_of
from hermes_stacks.hermes.versions import NEWEST, Hermes
from hermes_stacks.host_agent.launcher.ssh_agent import MOUNTED, SOCKET
from hermes_stacks.host_agent.sandbox.hermes_mounts import CREDENTIAL_FILES
from hermes_stacks.host_agent.system.machine import Obstacle
from hermes_stacks.spec.git_config import git_variables
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.layout import LOGIN_HOME, Layout, layout_of, target_layout_of
from hermes_stacks.spec.proxy import broker_variables, egress_variables
from hermes_stacks.spec.sandbox import Mount
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import SecretRef
from hermes_stacks.trees import Tree, lookup

Guarantee = Literal[
    "isolated",  # commands cannot read the Hermes home
    "isolated-tools",  # nor can the file tools
    "own-processes",
    "private-tmp",
    "no-new-privileges",
    "only-listed-variables",
    "host-workspace",  # the workspace is a folder of the Hermes host
]
CONTAINER_GUARANTEES: frozenset[Guarantee] = frozenset(
    {
        "isolated",
        "isolated-tools",
        "own-processes",
        "private-tmp",
        "no-new-privileges",
        "only-listed-variables",
        "host-workspace",
    }
)


Bind = tuple[str, str, bool]
"""A path of the host, its place in a sandbox, and whether commands may write to it."""


@dataclass(frozen=True)
class Refusal:
    reason: str = "it has no support for this key"
    fix: str = "remove it, or use another backend"


@dataclass(frozen=True)
class AgentFile:
    """A file of the project that goes into the Hermes home."""

    key: str
    """The stack's key that names this file or its folder, such as `agent.soul`."""
    path: str
    """Where it goes, relative to the Hermes home."""
    base64: str = ""
    """Its content, unless that is text."""
    executable: bool = False
    parts: list[str] = field(default_factory=list)
    """Its text, which `pulumi preview --diff` can show. It is cut wherever it has our mark LOGIN_HOME."""

    @classmethod
    def of(cls, key: str, path: str, content: bytes, *, executable: bool) -> Self:
        text = content.decode(errors="replace")
        if "\0" in text or text.encode() != content:
            return cls(key, path, b64encode(content).decode(), executable)
        return cls(key, path, "", executable, re.split(r"(?<=\$)(?=\{HOME\})", text))

    @property
    def content(self) -> bytes:
        return b64decode(self.base64) + "".join(self.parts).encode()

    @property
    def encoded(self) -> str:
        return b64encode(self.content).decode()

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


@dataclass(frozen=True)
class Context:
    name: str
    stack: Stack
    digests: Mapping[str, str] = field(default_factory=dict)
    """The digests of the stack's local sources, by their key."""
    project: str = ""
    """The project's folder on this machine."""
    login_home: str = LOGIN_HOME
    host_version: str | None = None
    """The version of the host's own Hermes, once the host has been asked."""
    pushed_image: str | None = None
    """The pushed image's reference by digest, once `image.push` has been built."""
    files: list[AgentFile] = field(default_factory=list)
    """The agent's files from the project. Empty where the local sources were not read."""
    picked_ports: Mapping[str, int] = field(default_factory=dict)
    """The port of each listener with `port: auto`, once the host has been asked."""
    wall_obstacle: Obstacle = ""
    """Why the host cannot build Hermes's wall in your own account, once it has been asked."""

    @property
    def has_wall(self) -> bool:
        return self.stack.has_sandbox and not (self.may_lack_wall and self.wall_obstacle)

    @property
    def may_lack_wall(self) -> bool:
        """Whether `up` goes on without a wall on a host that cannot build one."""
        return not self.stack.dedicated and self.stack.backend not in ("local", "bubblewrap")

    @property
    def hermes_tmp(self) -> str:
        """The part of the stack's temporary folder that Hermes has behind its wall."""
        return f"{self.layout.tmp}/hermes"

    @property
    def shared_with_commands(self) -> list[str]:
        """The credential files, and the skills that are kept outside the Hermes home."""
        home, listed = self.layout.home, lookup(self.stack.settings, ("skills", "external_dirs"))
        folders = [
            each for each in (listed if isinstance(listed, list) else [listed]) if isinstance(each, str)
        ]
        files = [f"{home}/{CREDENTIAL_FILES}/{name}" for name in sorted(self.stack.agent.credential_files)]
        return files + [
            path for path in map(self.layout.expand, folders) if path.startswith(("/", LOGIN_HOME))
        ]

    @property
    def ports(self) -> dict[str, int]:
        """The port of each listener, by its name. 0 stands for one that is yet to be picked."""
        stated = {name: listener.port for name, listener in self.stack.listeners.items()}
        return {
            name: self.picked_ports.get(name, 0) if port == "auto" else port for name, port in stated.items()
        }

    @property
    def image_reference(self) -> str | None:
        """The image reference that an engine or a provider pulls. None if the image is uploaded or unset."""
        image = self.stack.image
        return self.pushed_image or (image.reference or image.push if image else None)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.name, self.stack, self.login_home)

    @cached_property
    def brokerage(self) -> Brokerage:
        return brokerage_of(self.stack)

    @property
    def broker_variables(self) -> dict[str, str]:
        """The variables with which a program uses the broker. Empty without one."""
        return broker_variables(self.stack, self.layout.authorities) if self.brokerage.routes else {}

    def variables_for_broker(self, key: str) -> dict[str, str]:
        """Returns `broker_variables` for the programs that get the variables at this key, if they need them.

        They do if they get a stand-in, or have no way but the proxy to a host that is brokered.
        """
        return self.broker_variables if self.stack.account.egress or self.brokerage.carries(key) else {}

    @property
    def has_ssh_agent(self) -> bool:
        return bool(self.stack.agent.git and self.stack.agent.git.ssh)

    @cached_property
    def variables(self) -> dict[str, str | SecretRef]:
        """The variables that the stack gives to commands: git's, and those of `env`."""
        elsewhere = {
            "local": f"{self.layout.ssh_agent}/{SOCKET}",
            "ssh": target_layout_of(self.name, self.stack).ssh_agent,
        }
        socket = elsewhere.get(self.stack.backend, f"{MOUNTED}/{SOCKET}")
        return {**git_variables(self.stack, socket), **self.stack.env}

    @property
    def plain_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if isinstance(value, str)}

    @property
    def secret_variables(self) -> dict[str, str]:
        """The secret behind each variable that commands are given."""
        return {name: value.secret for name, value in self.variables.items() if isinstance(value, SecretRef)}

    @property
    def command_variables(self) -> dict[str, str]:
        """The variables of commands on this host that lead them to the proxy."""
        return egress_variables(self.stack) | self.variables_for_broker("env")

    @property
    def guard_policy(self) -> Tree:
        """What every guard on this host is told of the Hermes home, and of the variables of commands."""
        return {
            "home": self.layout.home,
            "shared": self.shared_with_commands,
            "variables": self.command_variables | self.plain_variables,
            "secret_variables": self.secret_variables,
        }

    def binds(self, workdir: str | None = None) -> list[Bind]:
        """Lists the workspace and the mounts. The workspace is at `workdir`, or else at its own path."""
        workspace = self.layout.workspace
        binds = [(workspace, workdir or workspace, self.stack.workspace.writable)]
        return binds + [(mount.source, mount.target, mount.writable) for mount in self.mounts]

    @property
    def ssh_agent_binds(self) -> list[Bind]:
        return [(self.layout.ssh_agent, MOUNTED, False)] if self.has_ssh_agent else []

    @property
    def login_binds(self) -> list[Bind]:
        """The mounts for the logins of commands."""
        path = self.layout.authorities
        return [(path, path, False)] * bool(self.variables_for_broker("env")) + self.ssh_agent_binds

    @property
    def hermes(self) -> Hermes:
        return Hermes(self.stack.install.release if self.stack.install else self.host_version or NEWEST)

    @property
    def mounts(self) -> list[Mount]:
        return [m.model_copy(update={"source": self.layout.expand(m.source)}) for m in self.stack.mounts]

    @property
    def login_variables(self) -> dict[str, str]:
        """The variables that lend the registry login to a role that pulls an image.

        Empty without a login, and for your own account, which is the agent's too.
        """
        lent = self.stack.dedicated and all(name in self.stack.secrets for name in REGISTRY_LOGIN)
        return {"login_pipe": f"{self.layout.policy}/registry-login"} if lent else {}

    def missing_secret(self, key: str, name: str) -> Iterator[Problem]:
        if name not in self.stack.secrets:
            yield Problem(key, f"needs the secret {name}", f"hermes-stacks secret set {self.name} {name}")


@dataclass(frozen=True)
class Role:
    name: str
    variables: Tree = field(default_factory=dict)
    """The Ansible role's variables, named without the role's name as a prefix."""
    uploads: tuple[str, ...] = ()
    """The names of the variables that hold a path to upload, relative to the project."""
    needs_root_unless: tuple[str, ...] = ("true",)
    """A command that probes the host. With your own account, the role gets root only if it fails."""
    from_peer: tuple[str, ...] = ()
    """The names of further variables, whose values the stack's other host supplies."""
    identified_by: tuple[str, ...] = ()
    """The names of the variables that identify what the role makes.

    When one of them changes, what the role made for the old value is removed.
    """


@dataclass(frozen=True)
class Target:
    """A second host, where the commands run."""

    host: Host
    layout: Layout
    roles: list[Role]


@dataclass(frozen=True)
class Sandbox:
    """A backend's part of the plan."""

    workdir: str
    """The workspace's path as commands see it."""
    write_roots: list[str]
    guarantees: Annotated[frozenset[Guarantee], PlainSerializer(sorted)] = frozenset()
    exposures: list[str] = field(default_factory=list)
    """What this sandbox does not protect, in plain sentences."""
    roles: list[Role] = field(default_factory=list)
    config: Tree = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    secret_env: dict[str, str] = field(default_factory=dict)
    """The secret variables to add to Hermes's .env, each with the name of the secret that fills it."""
    policy_files: dict[str, Tree] = field(default_factory=dict)
    """The files to write to the stack's policy folder, by name.

    Each is {"script": MODULE} to run a module of the host agent, {"data": JSON}, or {"secrets": NAMES}, which
    only root can read. With "stand_ins", .env has a stand-in for each of those secrets.
    """
    skips_approvals: bool = False
    """Whether Hermes trusts this kind of sandbox, and so runs every command without asking for approval."""
    on_path: bool = False
    """Whether the policy folder comes first on Hermes's PATH, so that its scripts stand in for programs."""
    plugin: str | None = None
    plugin_is_ours: bool = False
    """Whether `plugin` is our own, which `roles` installs. Upstream's is installed along with Hermes."""
    target: Target | None = None
    credentials: tuple[str, ...] = ()
    """The names of the secrets that make up a cloud provider's credential."""
    account_groups: tuple[str, ...] = ()
    session: bool = False
    """Whether a dedicated account needs a lingering systemd user manager."""
    engine: bool = False
    """Whether the account keeps its own images and containers, in the folder `Layout.engine`."""
    connects_to: tuple[tuple[str, int], ...] = ()
    """The hosts and ports that Hermes must reach without a proxy.

    A host is empty, or a port is 0, where ssh_config decides it.
    """
    unit_cannot_have: tuple[str, ...] = ()
    """`("*",)` turns off systemd's hardening of the gateway's unit, for a sandbox that it would break."""
    guard: str = ""
    """The name of the script in `policy_files` that starts this sandbox for Hermes, outside the wall."""
    extras: tuple[str, ...] = ()
    """The extras of the hermes-agent package that this backend needs."""
    reset: list[str] = field(default_factory=list)
    """The command that removes the stack's live sandboxes, so that a changed setting reaches them."""
    broken: list[str] = field(default_factory=list)
    """The command that prints a line for each live sandbox that does not work.

    `reset` and a new Hermes process repair such a sandbox.
    """
    stop: list[str] = field(default_factory=list)
    """The command that ends what runs in the live sandboxes when the stack is paused.

    It keeps whatever they would keep over a reboot.
    """
    shell: list[str] = field(default_factory=list)
    """The command prefix that runs a program in the live sandbox, or in a new one while there is none."""
    discard: list[str] = field(default_factory=list)
    """The command that removes what Hermes leaves of a task's sandbox. The task's id is appended."""
    throwaway_variables: dict[str, str] = field(default_factory=dict)
    """The environment variables that Hermes is given when it makes a throwaway sandbox for a proof."""
    sendable: tuple[str, ...] = ()
    """The sandbox's folders from which the agent may send files. By default, `workdir` and /tmp."""
    host_names: list[list[str]] = field(default_factory=list)
    """The folders shared with Hermes's host, each as [path on the host, path in the sandbox]."""
    without_hermes: list[str] = field(default_factory=list)
    """The command prefix that runs a program in an equivalent sandbox, on a host that has no Hermes yet."""


class Backend(ABC):
    name: ClassVar[str]
    enforces: ClassVar[frozenset[str]]
    """The keys that this backend makes true. Any other is refused, unless it is in HANDLED_FOR_ALL."""
    reasons: ClassVar[Mapping[str, Refusal]] = {}
    """Why it does not enforce a key, and what to do instead."""

    @property
    def has_image(self) -> bool:
        """Whether commands get the programs of an image, and not those of their host."""
        return "image" in self.enforces

    def problems(self, context: Context) -> Iterable[Problem]:
        """Lists what the stack asks that this backend cannot do, beyond the keys that `refusals` reports."""
        return ()

    @abstractmethod
    def sandbox(self, context: Context) -> Sandbox: ...

    def cannot(self, key: str, reason: str, fix: str) -> Problem:
        return Problem(key, f"{self.name} cannot enforce this: {reason}", fix)

    def refusals(self, stack: Stack) -> Iterator[Problem]:
        for key in unnamed_keys(stack, HANDLED_FOR_ALL | self.enforces):
            refusal = self.reasons.get(key, Refusal())
            yield self.cannot(key, refusal.reason, refusal.fix)


def because(keys: str, reason: str, fix: str) -> dict[str, Refusal]:
    return dict.fromkeys(keys.split(), Refusal(reason, fix))
