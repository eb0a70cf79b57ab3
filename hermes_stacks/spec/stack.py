"""The stack: every key under `hermes:`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from hermes_stacks.spec.account import Account
from hermes_stacks.spec.agent import Agent, Approvals, Model
from hermes_stacks.spec.alerts import Alerts
from hermes_stacks.spec.backup import Backup
from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.blocks.bubblewrap import Bubblewrap
from hermes_stacks.spec.blocks.clouds import Cloud, Daytona, Modal, Vercel
from hermes_stacks.spec.blocks.docker import Docker
from hermes_stacks.spec.blocks.singularity import Singularity
from hermes_stacks.spec.blocks.ssh import Ssh
from hermes_stacks.spec.budget import Budget
from hermes_stacks.spec.copy_from import CopyFrom
from hermes_stacks.spec.dashboard import Dashboard
from hermes_stacks.spec.gateway import Gateway, Listener
from hermes_stacks.spec.host import Host, HostField
from hermes_stacks.spec.install import Install
from hermes_stacks.spec.network import PrivateNetworks
from hermes_stacks.spec.sandbox import ImageField, Limits, LimitsField, Mount, Workspace, WorkspaceField
from hermes_stacks.spec.settings import Settings
from hermes_stacks.spec.text import HostPath, Text, matching
from hermes_stacks.spec.units import Duration
from hermes_stacks.spec.variables import (
    Encrypted,
    GivenRef,
    StoredName,
    VariableName,
    VariableValue,
)
from hermes_stacks.spec.wall import Wall

NEWEST_SCHEMA = 2
NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,63}"  # what Hermes accepts as a profile
# Each is a package of hermes_stacks.backends, which is found here without being imported.
BACKEND_NAMES = tuple(
    sorted(path.parent.name for path in Path(__file__).parents[1].glob("backends/*/__init__.py"))
)
_BACKEND_ALIASES = {"bwrap": "bubblewrap", "apptainer": "singularity", "vercel": "vercel_sandbox"}


if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal[BACKEND_NAMES]


def _known_schema(schema: int) -> int:
    if not 1 <= schema <= NEWEST_SCHEMA:
        raise Invalid(
            f"this version reads schemas 1 to {NEWEST_SCHEMA}, not {schema}", "upgrade hermes-stacks"
        )
    return schema


class Stack(Section):
    schema_: Annotated[int, AfterValidator(_known_schema), Field(alias="schema")] = 1
    """The format of this file, which decides the default `home`. New stacks have 2; see "Schemas" below."""
    extends: list[str] = []
    """Presets from stacks/presets, merged in order, before this file."""
    backend: Annotated[BackendName, one_of(*BACKEND_NAMES, aliases=_BACKEND_ALIASES)]
    """Where the agent's commands run."""
    host: HostField = Field(default_factory=lambda: Host(address="local"))
    """Where Hermes runs: `local` (default), an ssh_config alias, or `user@address:port`."""
    account: Account = Field(default_factory=Account)
    """The Unix account that runs Hermes."""
    install: Install | None = None
    """Where Hermes comes from. Default: the host's own `hermes`, if it has one."""
    home: HostPath | None = None
    """HERMES_HOME. Default: /var/lib/hermes-stacks/STACK/hermes. With your own account it is
    ~/.local/state/hermes-stacks/STACK/hermes, or ~/.hermes/profiles/STACK in schema 1."""
    image: ImageField | None = None
    """The sandbox's image."""
    workspace: WorkspaceField = Field(default_factory=Workspace)
    """Default: /var/lib/hermes-stacks/STACK/workspace, or ~/hermes-workspaces/STACK."""
    limits: LimitsField = Field(default_factory=Limits)
    """One sandbox's totals, or `unlimited`. Each backend has its defaults."""
    network: Annotated[Literal["open", "none"], one_of("open", "none")] = "open"
    """The network of sandboxed commands. `open` is the internet, without the host and private networks."""
    private_networks: PrivateNetworks = []
    """Private networks or addresses that the agent may reach too, such as 192.168.1.0/24. `unfiltered` is
    for a host that cannot filter a sandbox's network: commands then reach all that the host does."""
    mounts: list[Mount] = []
    """More of the host's files to show to commands."""
    env: dict[VariableName, VariableValue] = {}
    """The variables that commands are given: text, {secret: NAME}, or {secret: NAME, for: [HOST]}."""
    persistent: bool | None = None
    """Whether files outside the workspace outlive a Hermes process. Default: yes, where the backend can."""
    timeout: Duration = 180
    """How long one command may run. Default: 3m."""
    model: Model | None = None
    """The model that Hermes talks to."""
    budget: Budget | None = None
    """Caps what the agent spends on models and search, in US dollars."""
    agent: Agent = Field(default_factory=Agent)
    """The agent's persona, skills, tools and jobs."""
    approvals: Approvals = Field(default_factory=Approvals)
    """What the agent may do without asking."""
    gateway: Gateway | None = None
    """Runs Hermes's gateway as a service, for these platforms."""
    dashboard: Dashboard | None = None
    """Serves Hermes's dashboard behind a login. With `{}`, only `hermes-stacks dashboard` reaches it."""
    backup: Backup | None = None
    """Has the host save the workspace and the memory by itself, with restic."""
    alerts: Alerts | None = None
    """Has the host watch the agent, and tell you of a problem and of its end."""
    promote_from: Annotated[Text, matching(NAME_PATTERN, "a stack's name", "staging")] | None = None
    """A stack that must run a Hermes, image, persona, skill, script or MCP server before this one gets it."""
    copy_from: CopyFrom | None = None
    """A Hermes that was set up by hand, whose data the first `up` copies. `import` writes this key."""
    wall: Wall = Field(default_factory=Wall)
    """The sandbox around Hermes's own process."""
    on_failure: Annotated[Literal["rollback", "stop"], one_of("rollback", "stop")] = "rollback"
    """After a failed update: go back to the last generation, or `stop` rather than run on old settings."""
    user_namespaces: Annotated[Literal["program", "host"], one_of("program", "host")] = "program"
    """If the host restricts user namespaces: allow them for the sandbox's `program` or the whole `host`."""
    settings: Settings = {}
    """Any other key of Hermes's config.yaml. A value may be {secret: NAME}."""
    secrets: dict[StoredName, Encrypted] = {}
    """Encrypted values, for .env or for `backup`. Set them with `hermes-stacks secret set`."""

    bubblewrap: Bubblewrap = Field(default_factory=Bubblewrap)
    """For the `bubblewrap` backend."""
    docker: Docker = Field(default_factory=Docker)
    """For the `docker` backend."""
    ssh: Ssh | None = None
    """For the `ssh` backend."""
    singularity: Singularity = Field(default_factory=Singularity)
    """For the `singularity` backend."""
    modal: Modal = Field(default_factory=Modal)
    """For the `modal` backend."""
    daytona: Daytona = Field(default_factory=Daytona)
    """For the `daytona` backend."""
    vercel_sandbox: Vercel = Field(default_factory=Vercel)
    """For the `vercel_sandbox` backend."""

    @property
    def dedicated(self) -> bool:
        if self.account.mode:
            return self.account.mode == "dedicated"
        return self.host.sudo and not self.host.is_local

    @property
    def listeners(self) -> dict[str, Listener]:
        return self.gateway.listeners if self.gateway else {}

    @property
    def domains(self) -> dict[str, str]:
        """The names under which Caddy serves the stack, by their key."""
        found = {f"gateway.{name}.domain": listener.domain for name, listener in self.listeners.items()}
        found["dashboard.domain"] = self.dashboard.domain if self.dashboard else None
        return {key: domain for key, domain in found.items() if domain}

    @property
    def exclusive(self) -> dict[str, str]:
        """The ports and domains that no other stack on its host can have, by the key that asks for each."""
        found: dict[str, str] = {}
        for name, listener in self.listeners.items():
            found |= {} if listener.port == "auto" else {f"gateway.{name}.port": f"port {listener.port}"}
        for key, domain in self.domains.items():
            if f"the domain {domain}" not in found.values():
                found[key] = f"the domain {domain}"
        return found

    @property
    def mount_lists(self) -> dict[str, list[Mount]]:
        """The commands' mounts and each MCP server's, by their key."""
        servers = {f"agent.mcp.{name}.mounts": server.mounts for name, server in self.agent.mcp.items()}
        return {"mounts": self.mounts} | servers

    @property
    def shown_paths(self) -> dict[str, tuple[str, bool]]:
        """Each path of the host that the stack shows to a part of the agent, and whether it is writable."""
        found = {
            f"{key}[{index}].source": (mount.source, mount.writable)
            for key, mounts in self.mount_lists.items()
            for index, mount in enumerate(mounts)
        }
        return found | {f"wall.show[{index}]": (path, False) for index, path in enumerate(self.wall.show)}

    @property
    def limited_secrets(self) -> dict[str, GivenRef]:
        """The references to secrets that have `for`, by their key."""
        given: dict[str, object] = {f"env.{name}": value for name, value in self.env.items()}
        for name, server in self.agent.mcp.items():
            given |= {f"agent.mcp.{name}.env.{each}": value for each, value in server.env.items()}
            given |= {f"agent.mcp.{name}.headers.{each}": value for each, value in server.headers.items()}
        return {key: value for key, value in given.items() if isinstance(value, GivenRef) and value.hosts}

    @property
    def has_sandbox(self) -> bool:
        return self.backend != "local"

    @property
    def is_cloud(self) -> bool:
        """Whether commands run at a provider."""
        return isinstance(getattr(self, self.backend, None), Cloud)

    @property
    def cloud(self) -> Cloud:
        block = getattr(self, self.backend, None)
        return block if isinstance(block, Cloud) else Cloud()

    @property
    def local_sources(self) -> dict[str, str]:
        """The files and folders of this machine that get uploaded, by their key."""
        image = self.image
        sources = {"image.archive": image and image.archive, "image.build": image and image.build}
        uploads = self.singularity.local_sources | (self.install.local_sources if self.install else {})
        return {key: path for key, path in sources.items() if path} | uploads
