"""The stack: every key under `hermes:`."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from hermes_stacks.spec.agent import Approvals, Model, Settings
from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.blocks.bubblewrap import Bubblewrap
from hermes_stacks.spec.blocks.docker import Docker
from hermes_stacks.spec.host import Account, Host, HostField, Install
from hermes_stacks.spec.sandbox import ImageField, Limits, LimitsField, Mount, Workspace, WorkspaceField
from hermes_stacks.spec.text import HostPath
from hermes_stacks.spec.units import Duration
from hermes_stacks.spec.variables import Encrypted, SecretName, VariableName, VariableValue

SCHEMA = 1
NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,63}"  # what Hermes accepts as a profile
BackendName = Literal["local", "bubblewrap", "docker"]
_BACKEND_ALIASES = {"bwrap": "bubblewrap"}


def _known_schema(schema: int) -> int:
    if schema != SCHEMA:
        raise Invalid(f"this version reads schema {SCHEMA}, not {schema}", "upgrade hermes-stacks")
    return schema


class Stack(Section):
    schema_: Annotated[int, AfterValidator(_known_schema), Field(alias="schema")] = SCHEMA
    """The format of this file."""
    extends: list[str] = []
    """Presets from stacks/presets, merged in order, before this file."""
    backend: Annotated[BackendName, one_of(*get_args(BackendName), aliases=_BACKEND_ALIASES)]
    """Where the agent's commands run."""
    host: HostField = Field(default_factory=lambda: Host(address="local"))
    """Where Hermes runs: `local` (default), an ssh_config alias, or `user@address:port`."""
    account: Account = Field(default_factory=Account)
    """The Unix account that runs Hermes."""
    install: Install | None = None
    """Where Hermes comes from. Default: the host's own `hermes`, if it has one."""
    home: HostPath | None = None
    """HERMES_HOME. Default: /var/lib/hermes-stacks/STACK/hermes, or ~/.hermes/profiles/STACK."""
    image: ImageField | None = None
    """The sandbox's image."""
    workspace: WorkspaceField = Field(default_factory=Workspace)
    """Default: /var/lib/hermes-stacks/STACK/workspace, or ~/hermes-workspaces/STACK."""
    limits: LimitsField = Field(default_factory=Limits)
    """One sandbox's totals, or `unlimited`. Each backend has its defaults."""
    network: Annotated[Literal["open", "none"], one_of("open", "none")] = "open"
    """The network of sandboxed commands. `open` is whatever the account may reach."""
    mounts: list[Mount] = []
    """More of the host's files to show to commands."""
    env: dict[VariableName, VariableValue] = {}
    """The variables that commands are given: text, or {secret: NAME}."""
    persistent: bool | None = None
    """Whether files outside the workspace outlive a Hermes process. Default: yes, where the backend can."""
    timeout: Duration = 180
    """How long one command may run. Default: 3m."""
    model: Model | None = None
    """The model that Hermes talks to."""
    approvals: Approvals = Field(default_factory=Approvals)
    """What the agent may do without asking."""
    settings: Settings = {}
    """Any other key of Hermes's config.yaml. A value may be {secret: NAME}."""
    secrets: dict[SecretName, Encrypted] = {}
    """Encrypted values for .env. Set them with `hermes-stacks secret set`."""

    bubblewrap: Bubblewrap = Field(default_factory=Bubblewrap)
    """For the `bubblewrap` backend."""
    docker: Docker = Field(default_factory=Docker)
    """For the `docker` backend."""

    @property
    def dedicated(self) -> bool:
        if self.account.mode:
            return self.account.mode == "dedicated"
        return self.host.sudo and not self.host.is_local

    @property
    def local_sources(self) -> dict[str, str]:
        """The files and folders of this machine that get uploaded, by their key."""
        image = self.image
        sources = {"image.archive": image and image.archive, "image.build": image and image.build}
        return {key: path for key, path in sources.items() if path}
