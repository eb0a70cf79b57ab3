"""A bwrap sandbox over the host's own programs, through our plugin or, on request, upstream's."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Backend, Context, Guarantee, Role, Sandbox, because
from hermes_stacks.backends.keys import EGRESS, MOUNTS, keys
from hermes_stacks.backends.network import filter_for_commands
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.passthrough import passthrough_problems, unlisted_secrets_exposure
from hermes_stacks.hermes.versions import SINCE
from hermes_stacks.host_agent.sandbox.shell import SHELL
from hermes_stacks.host_agent.system.machine import BWRAP_PROBE
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.text import is_within
from hermes_stacks.trees import Tree

# Upstream's profile for each (network, writable workspace).
_PROFILES = {("open", True): "network", ("none", True): "workspace", ("none", False): "restricted"}
_GUARANTEES: set[Guarantee] = {
    "isolated",
    "own-processes",
    "private-tmp",
    "no-new-privileges",
    "host-workspace",
}
# Hidden even if `home_allow` names them.
_CREDENTIALS = (
    *(".hermes", ".pulumi", ".config/hermes-stacks", ".local/state/hermes-stacks"),
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gh", ".config/gcloud"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token", ".password-store"),
    *(".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".local/share/keyrings", ".mozilla"),
)


def has_our_plugin(context: Context) -> bool:
    install = context.stack.install
    return not (install and "plugin" in install.model_fields_set and context.hermes.has("bubblewrap_plugin"))


def project_paths(context: Context) -> list[str]:
    """Lists the project's folders to hide, if the host is this machine.

    All of the project is hidden, since backups and rendered secrets land there too. `.keys` and `.state` are
    listed as well, since they may be links.
    """
    project = context.project if context.stack.host.is_local else None
    return [f"{project}/.keys", f"{project}/.state", project] if project else []


def private_paths(context: Context) -> list[str]:
    """Lists what stays hidden even where it is inside a folder that is shown."""
    layout = context.layout
    paths = [layout.home, layout.policy, layout.data, "/etc/hermes-stacks"]
    return paths + [f"{layout.account_home}/{name}" for name in _CREDENTIALS] + project_paths(context)


def _profile(stack: Stack) -> str | None:
    return _PROFILES.get((stack.network, stack.workspace.writable))


def _guard_policy(context: Context) -> Tree:
    stack, layout, block = context.stack, context.layout, context.stack.bubblewrap
    limits = {
        "RLIMIT_AS": block.address_space * 2**20,
        "RLIMIT_CPU": block.cpu_time,
        "RLIMIT_NPROC": block.processes,
    }
    return {
        "account_home": layout.account_home,
        "home_allow": block.home_allow,
        "hidden": private_paths(context),
        "binds": [list(bind) for bind in (*context.binds(), *context.login_binds)],
        "workdir": layout.workspace,
        "network": stack.network == "open",
        **filter_for_commands(context),
        "limits": {name: amount for name, amount in limits.items() if amount},
        **context.guard_policy,
    }


def _upstream_settings(context: Context) -> Tree:
    block = context.stack.bubblewrap
    return {
        "profile": _profile(context.stack),
        "binds": [{"src": m.source, "dest": m.target, "readonly": not m.writable} for m in context.mounts],
        "home_allow": block.home_allow,
        "memory_mb": block.address_space,
        "cpu_seconds": block.cpu_time,
        "max_procs": block.processes,
    }


def bubblewrap_role(context: Context, oldest: str = "0.4") -> Role:
    variables = {"account": context.layout.account, "userns": context.stack.user_namespaces, "oldest": oldest}
    return Role("hermes_bubblewrap", variables, needs_root_unless=("prlimit", *BWRAP_PROBE))


def _roles(context: Context) -> list[Role]:
    if not has_our_plugin(context):
        return [bubblewrap_role(context, oldest="0.9")]
    plugin = {"name": "bubblewrap", "home": context.layout.home, "protected": bool(context.layout.account)}
    return [bubblewrap_role(context), Role("hermes_plugin", plugin, identified_by=("name",))]


def _our_plugins_problems(context: Context) -> Iterator[Problem]:
    install, writable = context.stack.install, [target for _, target, rw in context.binds() if rw]
    if install and "plugin" in install.model_fields_set:
        reason = f"names upstream's plugin, which needs Hermes {SINCE['bubblewrap_plugin']} or later"
        yield Problem("install.plugin", reason, "remove it; hermes-stacks brings its own for this Hermes")
    for index, mount in enumerate(context.mounts):
        others = [folder for folder in writable if folder != mount.target]
        if any(is_within(mount.target, folder) for folder in ("/var/tmp", *others)):
            reason = "is inside a writable folder, where a command could swap it for a link"
            yield Problem(f"mounts[{index}].target", reason, "choose another, such as /mnt/NAME")


class BubblewrapBackend(Backend):
    name = "bubblewrap"
    enforces = keys(EGRESS, MOUNTS, "workspace.path workspace.writable network env")
    reasons = (
        because("image", "commands see the host's own programs", "remove it, or use the docker backend")
        | because(
            "limits.cpus limits.memory limits.processes limits.disk",
            "it limits each process, never a sandbox's total",
            "use bubblewrap.address_space, cpu_time and processes, or account.limits for totals",
        )
        | because("persistent", "the plugin keeps a scratch folder between commands", "remove it")
    )

    def problems(self, context: Context) -> Iterator[Problem]:
        if has_our_plugin(context):
            yield from _our_plugins_problems(context)
            return
        yield from passthrough_problems(context.stack)
        if context.stack.agent.credential_files:
            reason = "upstream's plugin hides the Hermes home, where they are kept"
            yield Problem("agent.credential_files", reason, "use `env` or `mounts`, or the docker backend")
        if not _profile(context.stack):
            yield Problem(
                "workspace.writable",
                "upstream's plugin has no profile with a read-only workspace and a network",
                "add `network: none`, or make the workspace writable",
            )

    def sandbox(self, context: Context) -> Sandbox:
        stack, layout, ours = context.stack, context.layout, has_our_plugin(context)
        guard = f"{layout.policy}/bubblewrap"
        config: Tree = {
            "terminal": {
                "cwd": layout.workspace,
                "env_passthrough": [] if ours else sorted(context.variables),
            }
        }
        if not ours:
            config["plugins"] = {"entries": {self.name: {"settings": _upstream_settings(context)}}}
        return Sandbox(
            workdir=layout.workspace,
            write_roots=[target for _, target, writable in context.binds() if writable],
            guarantees=frozenset(
                _GUARANTEES | ({"isolated-tools", "only-listed-variables"} if ours else set())
            ),
            exposures=[] if ours else unlisted_secrets_exposure(stack),
            sendable=(*(target for _, target, _ in context.binds()), "/tmp", "/var/tmp"),
            host_names=[[source, target] for source, target, _ in context.binds()],
            roles=_roles(context),
            plugin=self.name,
            plugin_is_ours=ours,
            guard="bubblewrap" if ours else "",
            config=config,
            env={"HERMES_STACKS_BUBBLEWRAP": guard} if ours else context.plain_variables,
            secret_env={} if ours else context.secret_variables,
            policy_files={
                "bubblewrap": {"script": "backends.bubblewrap.host.guard"},
                "bubblewrap.json": {"data": _guard_policy(context)},
            },
            shell=[guard, SHELL],
            without_hermes=[guard],
        )


BACKEND = BubblewrapBackend()
