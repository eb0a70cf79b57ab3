"""Environment variables and secrets."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from hermes_stacks.host_agent.backup.backup_names import BACKUP_SECRETS
from hermes_stacks.spec.account import HOST_NAME
from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Text, as_text, matching

# These steer Hermes's own process, which loads everything in .env.
_STEERING = re.compile(
    r"_?(TERMINAL|HERMES|LD|DYLD|XDG|APPTAINER|SINGULARITY)_.*|PYTHON.*|.*_(ALLOW_ALL|ALLOWED)_USERS"
    r"|PATH|HOME|TMPDIR|BASH_ENV|DOCKER_HOST|DOCKER_CONTEXT|CONTAINER_HOST"
)
# Of Hermes's own, these change neither what runs, nor where, nor who may ask for it.
_HARMLESS = re.compile(
    r"HERMES_(TIMEZONE|LANGUAGE|MAX_ITERATIONS|MAX_TOKENS|TOOL_PROGRESS(_MODE)?|(API|AGENT|CRON)_TIMEOUT"
    r"|STREAM_\w+_TIMEOUT|(HUMAN_DELAY|LANGFUSE|SPOTIFY)_\w+)"
)
# The word after HERMES_ in each name that Hermes 0.19 and 0.22 have, and in ours.
_FAMILIES = """
    A2A ACCEPT ACP ACTION ACTIVATED AGENT ALLOW ANON ANTHROPIC API ARGV AUDIO AUTH AUTO BACKEND BACKGROUND
    BACKUP BASE BD BIN BOT BRANDING BROWSER BU BUNDLED BUNDLES BW CA CADUCEUS CHECKPOINT CHILD CJK CLI CMD
    CODE CODEX COMPUTE COMPUTER CONCURRENT CONFIG CONSOLE CONTAINER COPILOT CORE CRON CUA CUSTOM CWD DASHBOARD
    DATA DDGS DEBUG DEFER DELEGATED DESKTOP DEV DIAGNOSTICS DIR DIRS DISABLE DISCORD DOCKER DOCUMENT DUMP
    EGRESS ENABLE ENV ENVIRONMENT EOF EPHEMERAL EVENT EXEC EXECUTABLES EXIT EXTENSION EXTRA FAST FEISHU FENCE
    FETCH FILE FILTER FORCE FS FTS5 GATEWAY GEMINI GID GIT HEAPDUMP HOME HONCHO HUMAN IGNORE IMAGE IMPORT
    INDEX INFERENCE INITIAL INK INSTALL INSTANCE INTERACTIVE IRON ISO KANBAN KERNEL KEYS LAB LANGFUSE LANGUAGE
    LAUNCHD LAZY LIGHT LOCAL MACHINE MANAGED MATRIX MAX MD MEDIA MEET MOA MODEL NATIVE NEMO NODE NON
    NONINTERACTIVE NOUS OAUTH ONLY OPENROUTER OPENVIKING OPTIONAL OVERLAYS PACKAGES PARENT PATH PEER PERSIST
    PET PLATFORM PLUGIN PLUGINS PORTAL PREFILL PREVIEW PROFILE PROTECTED PROVIDER PROXY PTY PYTHON QUIET QWEN
    RB REAL REDACT RELAUNCHED REPO RESTART RESUME REVISION RF ROOM ROOT RPC RUNTIME S6 SAFE SANDBOX SCALE
    SCRATCH SEARCH SECRET SERVE SESSION SHARED SIGTERM SIMPLEX SINGLE SKILL SKIP SLACK SLASH SPAWN SPINNER
    SPOTIFY STACKS STARTUP STATE STDIN STREAM STT SUBCOMMANDS SUPERVISED SYSTEM TELEGRAM TENANT TERMINAL
    TERMUX TEST TIMEZONE TO TOOL TOOLS TRANSPORT TTS TUI TURN UI UID UPDATE USER UTF16 VALIDATE VERBOSE VERIFY
    VERSION VISION VOICE WEB WEBHOOK WECOM WF WORKDIR WRITE XAI YOLO
"""


def steers_hermes(name: str) -> bool:
    return bool(_STEERING.fullmatch(name)) and not _HARMLESS.fullmatch(name)


def _secret_name(name: str) -> str:
    family = re.match(r"HERMES_([^_]+)", name)
    is_users_own = family and family[1] not in _FAMILIES.split() and not name.endswith("_USERS")
    if steers_hermes(name) and not is_users_own:
        message = f"`{name}` is a kind of name that can change how, where or for whom Hermes runs commands"
        raise Invalid(message, "choose another name")
    return name


VariableName = Annotated[Text, matching(r"_?[A-Za-z][A-Za-z0-9_]*", "a variable name", "GIT_TOKEN")]
SecretName = Annotated[VariableName, AfterValidator(_secret_name)]


def _stored_name(name: str) -> str:
    return name if name in BACKUP_SECRETS else _secret_name(name)


# The backups' secrets can be stored, but no `SecretRef` can hand them to the agent.
StoredName = Annotated[VariableName, AfterValidator(_stored_name)]


class SecretRef(Section):
    secret: SecretName
    """The name of an entry of `secrets`."""


class PrefixedRef(SecretRef):
    prefix: Text = ""
    """Goes before the secret, as `Bearer ` does."""


def is_written_reference(value: object) -> bool:
    """Returns whether a value is {secret: NAME}. A setting that is itself called `secret` may hold one."""
    return (
        isinstance(value, dict)
        and set(value) - {"prefix"} == {"secret"}
        and not isinstance(value["secret"], dict)
    )


def secrets_in(value: Any) -> tuple[str, ...]:
    """Lists the secrets that a part of a stack refers to, whether that is validated or still as written."""
    if isinstance(value, SecretRef) or is_written_reference(value):
        return (str(dict(value)["secret"]),)
    items = list(dict(value).values()) if isinstance(value, dict | Section) else value
    return (
        tuple(name for item in items for name in secrets_in(item)) if isinstance(items, list | tuple) else ()
    )


def _with_valid_port(host: str) -> str:
    if not 0 < int(host.partition(":")[2] or 443) < 2**16:
        raise Invalid(f"`{host}` has no valid port", "give one from 1 to 65535")
    return host


WithValidPort = AfterValidator(_with_valid_port)
_KeyHost = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).lower()),
    matching(rf"(\*\.(?=.+\.))?{HOST_NAME.pattern}(:\d{{1,5}})?", "a host name", "api.github.com"),
    WithValidPort,
]


def _some_hosts(value: Any) -> Any:
    if not value:
        raise Invalid("names no host", "list the hosts that may get the secret, or remove `for`")
    return [value] if isinstance(value, str) else value


def keeping_blank_hosts(values: Any) -> Any:
    """Makes a blank `for` an empty list. As null, it would be dropped, and the secret itself handed over."""
    if not isinstance(values, dict):
        return values
    blank: dict[str, Any] = {"for": []} if "secret" in values and values.get("for", True) is None else {}
    return {key: keeping_blank_hosts(value) for key, value in values.items()} | blank


class GivenRef(SecretRef):
    """A secret for a command or an MCP server."""

    hosts: Annotated[list[_KeyHost], BeforeValidator(_some_hosts), Field(alias="for")] = []
    """With these, it gets a stand-in, which works only in HTTPS requests to these hosts."""


class HeaderRef(GivenRef, PrefixedRef):
    pass


def _encrypted(value: Any) -> Any:
    if not (isinstance(value, dict) and set(value) == {"secure"}):
        raise Invalid(
            "is not encrypted", "delete it here and set it with `hermes-stacks secret set STACK NAME`"
        )
    return value


def _text_or(reference: type[SecretRef]) -> PlainValidator:
    def read(value: Any) -> str | SecretRef:
        known = {field.alias or name for name, field in reference.model_fields.items()}
        if isinstance(value, dict) and not {"secret"} <= set(value) <= known:
            raise Invalid(
                "must be text or a reference to a secret",
                "write `value`, {secret: NAME} or {secret: NAME, for: [HOST]}",
            )
        return reference.model_validate(value) if isinstance(value, dict) else as_text(value)

    return PlainValidator(read, json_schema_input_type=str | float | bool | reference)


Encrypted = Annotated[dict[str, str], BeforeValidator(_encrypted)]
VariableValue = Annotated[str | GivenRef, _text_or(GivenRef)]
HeaderValue = Annotated[str | HeaderRef, _text_or(HeaderRef)]
