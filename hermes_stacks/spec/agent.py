"""What a stack says about the agent itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.git import Git
from hermes_stacks.spec.sandbox import Mount
from hermes_stacks.spec.schedules import Schedule, Timezone
from hermes_stacks.spec.text import SandboxPath, Text, Url, Word, matching, refuse_expansion
from hermes_stacks.spec.units import Duration
from hermes_stacks.spec.variables import HeaderValue, SecretRef, VariableName, VariableValue


class Model(Section):
    provider: Word
    """Hermes's name for it, such as `openrouter`, `anthropic`, `openai-api` or `custom`."""
    name: Word
    """The model, as the provider names it."""
    base_url: Url | None = None
    """The endpoint of a `custom` provider."""
    api_key: SecretRef | None = None
    """The key of a `custom` provider, as {secret: NAME}."""


class Approvals(Section):
    mode: Annotated[
        Literal["manual", "smart", "off"], one_of("manual", "smart", "off", aliases={"false": "off"})
    ] = "manual"
    """Who approves a dangerous command: a person, an auxiliary model, or nobody."""
    cron: Annotated[Literal["deny", "approve"], one_of("deny", "approve")] = "deny"
    """What happens to a dangerous command when nobody is there to ask."""
    timeout: Duration | None = None
    """How long a question waits for its answer. Default: Hermes's."""
    skill_writes: bool = True
    """Whether the agent needs approval to write a skill."""
    deny: list[Word] = []
    """Commands to block, as patterns such as `*git push*`. Added to those of the presets."""
    write_roots: list[SandboxPath] | None = None
    """Where Hermes's file tools may write. Default: /tmp, and the workspace and mounts if writable."""


_Name = Annotated[Text, matching(r"[A-Za-z0-9][\w-]{0,47}", "a name of letters, digits, - and _", "crm")]
_FileName = Annotated[Text, matching(r"\w[\w.-]{0,99}", "a file's name without a folder", "crm_token.json")]
_Prompt = Annotated[
    str,
    matching(r"(?s).*\S.*", "a prompt", "`Sum up the week`"),
    AfterValidator(lambda text: refuse_expansion(text)),
]


class McpServer(Section):
    command: Word | None = None
    """A program on the host, which runs in a sandbox of its own. `up` installs `uvx` and `npx`."""
    args: list[Text] = []
    """Its arguments."""
    env: dict[VariableName, VariableValue] = {}
    """Its variables: text, {secret: NAME}, or {secret: NAME, for: [HOST]}."""
    mounts: list[Mount] = []
    """Files and folders of the host that it sees, besides the workspace and the stack's `mounts`."""
    url: Url | None = None
    """The address of a server that runs elsewhere, in place of `command`."""
    headers: dict[Annotated[Text, matching(r"[\w-]+", "a header's name", "Authorization")], HeaderValue] = {}
    """Sent to `url`: text, or {secret: NAME, prefix: "Bearer "}."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        of_the_other = self.headers if self.command else self.args or self.env or self.mounts
        if bool(self.command) == bool(self.url) or of_the_other:
            raise Invalid("must be one kind of server", "write {command, args, env} or {url, headers}")
        if self.command and " " in self.command and not self.command.startswith("/"):
            raise Invalid("must be one program, not a command line", "put the rest under `args`", ".command")
        if self.command and "/" in self.command and not self.command.startswith("/"):
            raise Invalid("is not copied from the project", "give its absolute path on the host", ".command")
        return self


class Job(Section):
    schedule: Schedule
    """`every 30m`, `every 2h`, `every 1d`, or five fields as in cron."""
    prompt: _Prompt | None = None
    """What the agent is asked."""
    script: Annotated[Text, matching(r".+\.(sh|bash|py)", "a .sh or .py file", "jobs/sync.sh")] | None = None
    """A file of the project, which runs in a sandbox. Its output is the result, or joins `prompt`."""
    deliver: Annotated[Text, matching(r"[a-z_]+(:[^\s,]+)?", "a destination", "telegram")] = "local"
    """A platform with a `home_channel`, or `PLATFORM:CHAT`. `local` only keeps the result in the home."""

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.prompt or self.script):
            raise Invalid("has nothing to do", "give it a `prompt`, a `script` or both")
        return self


class OwnJobs(Section):
    most: Annotated[int, Field(ge=0, le=1000)] = 20
    """How many the agent may have."""
    shortest: Duration = 15 * 60
    """The least time between two runs of one, from 1m to 24h."""

    @model_validator(mode="after")
    def _within_a_day(self) -> Self:
        if not 60 <= self.shortest <= 24 * 3600:
            raise Invalid("is out of range", "give between 1m and 24h", ".shortest")
        return self


def _none_or_limits(value: Any) -> Any:
    if isinstance(value, dict | OwnJobs):
        return value
    if str(value).lower() != "none":
        raise Invalid(f"`{value}` is not a known value", "write `none`, or {most: 20, shortest: 15m}")
    return {"most": 0}


_OwnJobs = Annotated[
    OwnJobs, BeforeValidator(_none_or_limits, json_schema_input_type=Literal["none"] | OwnJobs)
]


class Agent(Section):
    soul: Word | None = None
    """A file of the project with the agent's persona. It becomes SOUL.md."""
    skills: list[Word] = []
    """Folders of the project, each with a SKILL.md. Added to those of the presets."""
    credential_files: dict[_FileName, SecretRef] = {}
    """Files that skills need, each as NAME: {secret: SECRET}. Commands can read them."""
    toolsets: list[Word] | None = None
    """All the tools that the agent gets, besides those for its `skills` and `mcp`. Default: the safe ones."""
    mcp: dict[_Name, McpServer] = {}
    """MCP servers, by a name of your choice."""
    jobs: dict[_Name, Job] = {}
    """What the gateway does on a schedule, by a name of your choice."""
    own_jobs: _OwnJobs | None = None
    """Limits on the jobs that the agent makes itself, or `none`, the default if a platform is `public`."""
    git: Git | None = None
    """Sets git up for the agent's commands: its name, and its logins."""
    screen: bool = False
    """Gives the agent a desktop in its sandbox: Hermes's Bot Screen, from 0.22 and on `docker`."""
    timezone: Timezone | None = None
    """For jobs, and the time that the agent is told. Default: the host's."""

    @property
    def sources(self) -> dict[str, str]:
        """The agent's files and folders in the project, by their key."""
        sources = {"agent.soul": self.soul}
        sources |= {f"agent.skills[{index}]": folder for index, folder in enumerate(self.skills)}
        sources |= {f"agent.jobs.{name}.script": job.script for name, job in self.jobs.items()}
        return {key: path for key, path in sources.items() if path}

    @property
    def credential_secrets(self) -> list[str]:
        return sorted({reference.secret for reference in self.credential_files.values()})

    @property
    def file_secrets(self) -> list[str]:
        """The names of the secrets that are credential files or SSH keys. These never go to .env."""
        return [*self.credential_secrets, *(self.git.key_secrets if self.git else ())]
