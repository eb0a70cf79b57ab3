"""The checks of an audit. Each yields its evidence of a fault, and has a fix that needs only Hermes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from hermes_stacks.adopt import ignored
from hermes_stacks.adopt.finding import Found
from hermes_stacks.adopt.home import Home
from hermes_stacks.adopt.secrecy import holds_a_secret, is_secret_name
from hermes_stacks.hermes.passthrough import is_hermes_own_variable
from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.host_agent.observe.live import LOOPBACK
from hermes_stacks.spec.gateway import NEEDS, hermes_name
from hermes_stacks.spec.text import is_within
from hermes_stacks.trees import Tree, lookup

Severity = Literal["critical", "high", "medium", "low"]
_CAP_SYS_MODULE_RAWIO_PTRACE_ADMIN = sum(1 << bit for bit in (16, 17, 19, 21))
# These have no users: a key or a signature admits the caller.
_WITHOUT_USERS = ("api_server", "webhook", "msgraph_webhook", "homeassistant", "raft", "relay", "local")
_SHARED = {"pid": "processes", "net": "network", "PidMode": "processes", "NetworkMode": "network"}


class Unknown(Exception):
    """Raised when something that a check needs could not be found out."""


@dataclass(frozen=True)
class Evidence:
    found: Found
    home: Home
    seen: Tree
    """From `examine` in host_agent/adopt/auditing.py."""

    def __getitem__(self, part: str) -> Tree:
        if "unknown" in self.seen[part]:
            raise Unknown(self.seen[part]["unknown"])
        return dict(self.seen[part])

    @property
    def backend(self) -> str:
        return str(self.seen["terminal"]["env_type"])

    def require_gateways_environment(self) -> None:
        if self.home.gateway["runs"] and not self.home.inherited:
            raise Unknown("the variables that the running gateway was started with cannot be read")


Look = Callable[[Evidence], Iterator[str]]


@dataclass(frozen=True)
class Check:
    id: str
    severity: Severity
    sentence: str
    fix: str
    look: Look


CHECKS: list[Check] = []


def _check(id: str, severity: Severity, sentence: str, fix: str) -> Callable[[Look], Look]:
    def declare(look: Look) -> Look:
        CHECKS.append(Check(id, severity, sentence, fix, look))
        return look

    return declare


@_check(
    "gateway.users",
    "critical",
    "No platform admits strangers.",
    "in .env and the gateway's unit, remove each *_ALLOW_ALL_USERS and each `*`, and list the ids in "
    "PLATFORM_ALLOWED_USERS; give each webhook a secret; then run `hermes gateway restart`",
)
def _strangers(evidence: Evidence) -> Iterator[str]:
    for name, platform in evidence["platforms"]["enabled"].items():
        if name not in _WITHOUT_USERS and (platform["strangers"] or platform["wildcard"]):
            yield f"{name} admits everyone" + " in groups" * (platform["strangers"] == ["group"])
        if platform["unsigned"]:
            yield f"{name} has a route with INSECURE_NO_AUTH"
    evidence.require_gateways_environment()


@_check(
    "sandbox.backend",
    "critical",
    "Hermes runs commands in a sandbox.",
    "install Docker, run `hermes config set terminal.backend docker`, see that .env has no other "
    "TERMINAL_ENV, and restart Hermes",
)
def _no_sandbox(evidence: Evidence) -> Iterator[str]:
    if evidence.backend == "local" or {"mnt", "uid"} <= {*evidence["sandbox"]["shares"]}:
        yield f"the {evidence.backend} backend runs commands on the host itself, as {evidence.found.user}"
    evidence.require_gateways_environment()


@_check(
    "sandbox.engine",
    "critical",
    "Commands cannot reach a container engine, which would give them its host.",
    "take the socket out of terminal.docker_volumes and docker_extra_args; without a sandbox, take the user "
    "out of the group docker",
)
def _engine(evidence: Evidence) -> Iterator[str]:
    return (f"commands can use {socket}" for socket in evidence["sandbox"]["sockets"])


@_check(
    "sandbox.home",
    "high",
    "Commands cannot read Hermes's secrets, or the user's own keys.",
    "use a sandbox, and mount only folders of their own: no home in terminal.docker_volumes, and no "
    "docker_mount_cwd_to_workspace",
)
def _readable(evidence: Evidence) -> Iterator[str]:
    mounts_cwd = evidence.backend == "docker" and evidence.seen["terminal"]["docker_mount_cwd_to_workspace"]
    if mounts_cwd and not evidence.home.env.get("TERMINAL_CWD", "").startswith(("/", "~")):
        cwd = lookup(evidence.seen["config"], ("terminal", "cwd"))
        if cwd in (".", "auto", "cwd"):
            yield "commands get whichever folder Hermes is started in"
    for name in evidence.home.section("terminal").get("credential_files") or ():
        if name in (".env", "auth.json", "config.yaml"):
            yield f"terminal.credential_files has {name}"
    yield from (f"a command read {path}" for path in evidence["sandbox"]["files"])


@_check(
    "sandbox.privileges",
    "high",
    "Commands have none of their host's privileges, and cannot reach its processes.",
    "use a sandbox, with no --privileged, --cap-add, --pid or --network=host in docker_extra_args; over SSH, "
    "use an ordinary user",
)
def _privileges(evidence: Evidence) -> Iterator[str]:
    sandbox = evidence["sandbox"]
    if evidence.backend == "ssh":
        if sandbox["uid"] == "0":
            yield "commands run as root on the SSH target"
        return
    if int(sandbox["capabilities"] or "0", 16) & _CAP_SYS_MODULE_RAWIO_PTRACE_ADMIN:
        yield f"commands have an administrator's capabilities (CapEff {sandbox['capabilities']})"
    # Only a container promises a network of its own.
    for kind in ("pid", "net") if evidence.backend == "docker" else ("pid",):
        if kind in sandbox["shares"]:
            yield f"commands share the host's {_SHARED[kind]}"
    if evidence.backend == "docker" and not sandbox["no_new_privileges"]:
        yield "setuid programs work in the sandbox"


@_check(
    "sandbox.live",
    "high",
    "None of Hermes's existing containers has more access to the host than a sandbox should.",
    "correct the settings, and then remove it with `docker rm -f NAME`; Hermes makes a new one",
)
def _live(evidence: Evidence) -> Iterator[str]:
    path = PurePosixPath(evidence.home.path)
    profiles = [path.name] if path.parent.name == "profiles" else ["default", "custom", None]
    private = [f"{path}/.env", f"{path}/auth.json", f"{evidence.found.user_home}/.ssh", "/run/docker.sock"]
    for each in (each for each in evidence["containers"]["live"] if each["profile"] in profiles):
        faults = ["is privileged"] * each["privileged"]
        faults += [f"shares the host's {_SHARED[kind]}" for kind in each["shares"]]
        for source in each["sources"]:
            is_shown = any(
                is_within(secret, source.removeprefix("/var")) or is_within(secret, source)
                for secret in private
            )
            faults += [f"has {source} mounted"] * (
                is_shown or source.endswith(("docker.sock", "podman.sock"))
            )
        yield from (f"the container {each['name']} {fault}" for fault in faults)


@_check(
    "files.readers",
    "high",
    "No other user can read the secrets or the sessions, or change the settings.",
    "run `chmod go= FILE` and `setfacl -b FILE` on each, and replace the keys that others could read",
)
def _readers(evidence: Evidence) -> Iterator[str]:
    for verb, part in (("read", "readers"), ("change", "writers")):
        for path, users in evidence.seen[part].items():
            name = PurePosixPath(path).name
            if users and not (verb == "read" and evidence.home.is_config_without_secrets(name)):
                yield f"{'every user' if 'nobody' in users else ', '.join(users[:5])} can {verb} {path}"


@_check(
    "gateway.listeners",
    "high",
    "Hermes listens on loopback alone.",
    "set API_SERVER_HOST, or the listener's own `host`, to 127.0.0.1, and put a proxy with HTTPS in front",
)
def _listeners(evidence: Evidence) -> Iterator[str]:
    addresses = evidence["listeners"]["addresses"]
    yield from (f"it listens on {address}" for address in addresses if not LOOPBACK.match(address))
    if not evidence.home.gateway["runs"]:
        enabled = evidence["platforms"]["enabled"]
        for name in (hermes_name(name) for name, needs in NEEDS.items() if needs.listens):
            host = name in enabled and (
                enabled[name]["host"] or ("localhost" if name == "api_server" else "*")
            )
            if host and host not in ("localhost", "::1") and not LOOPBACK.match(host):
                yield f"{name} will listen on {host} once the gateway runs"


@_check(
    "account.privileges",
    "high",
    "Hermes is not root, and cannot use sudo by itself.",
    "move Hermes to a user of its own without sudo, and take SUDO_PASSWORD out of .env",
)
def _root(evidence: Evidence) -> Iterator[str]:
    if evidence.seen["is_root"]:
        yield "Hermes runs as root"
    elif evidence.seen["has_sudo"]:
        yield f"{evidence.found.user} may use sudo without a password"
    if evidence.home.env.get("SUDO_PASSWORD"):
        yield ".env has SUDO_PASSWORD, which Hermes types for any command"


@_check(
    "hermes.approvals",
    "high",
    "Outside a container, a dangerous command needs approval.",
    "run `hermes config set approvals.mode manual` and `hermes config set approvals.cron_mode deny`, "
    "remove HERMES_YOLO_MODE, and empty command_allowlist in config.yaml",
)
def _approvals(evidence: Evidence) -> Iterator[str]:
    if evidence.backend in ("local", "ssh"):
        approvals = evidence["approvals"]
        if approvals["mode"] == "off":
            yield "approvals.mode is off"
        if approvals["yolo"]:
            yield "HERMES_YOLO_MODE is set"
        if approvals["cron"] == "approve":
            yield "jobs approve their own commands"
        if evidence.seen["config"].get("command_allowlist"):  # not quoted: they may have passwords
            yield "command_allowlist approves some dangerous commands for good"


@_check(
    "sandbox.secrets",
    "medium",
    "Commands get none of Hermes's own keys, and no secret that was not listed for them.",
    "use a sandbox, and take the model's and the bots' keys out of docker_forward_env and docker_env",
)
def _variables(evidence: Evidence) -> Iterator[str]:
    terminal, home = evidence.home.section("terminal"), evidence.home
    listed = [
        *(evidence.seen["terminal"].get("docker_forward_env") or ()),
        *(terminal.get("env_passthrough") or ()),
    ]
    for name in evidence["sandbox"]["variables"]:
        value = (home.inherited | home.env).get(name)
        is_secret = value and (is_secret_name(name) or (name in home.env and holds_a_secret((), value)))
        if is_secret and (name not in listed or is_hermes_own_variable(name)):
            yield f"commands have {name}"


@_check(
    "hermes.overrides",
    "medium",
    "config.yaml and .env do not contradict each other.",
    "delete the TERMINAL_ line from .env, and restart Hermes",
)
def _overrides(evidence: Evidence) -> Iterator[str]:
    return ignored.overridden(evidence.home, evidence.seen["terminal"])


@_check(
    "agent.outside",
    "medium",
    "Nothing that the agent writes runs outside the sandbox without approval.",
    "run `hermes config set KEY false` for each",
)
def _outside(evidence: Evidence) -> Iterator[str]:
    if lookup(evidence.seen["config"], ("skills", "inline_shell")) is True:
        yield "with skills.inline_shell, the commands in a skill's text run on the host"
    if evidence.seen["config"].get("hooks_auto_accept") is True:
        yield "with hooks_auto_accept, a new hook runs on the host without a question"


@_check(
    "hermes.ignored",
    "low",
    "No setting is misspelt, repeated or otherwise ignored by Hermes.",
    "correct or delete each in config.yaml or .env",
)
def _ignored(evidence: Evidence) -> Iterator[str]:
    found = evidence.found
    if not found.defaults:
        raise Unknown("Hermes did not list the settings that it knows")
    return ignored.ignored(evidence.home, Hermes(found.version), found.defaults, evidence.seen["variables"])
