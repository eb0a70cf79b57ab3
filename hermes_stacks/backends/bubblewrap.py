"""Each command in its own bwrap sandbox, through Hermes's bubblewrap plugin."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Backend, Context, Role, Sandbox, refuse_all
from hermes_stacks.backends.passthrough import passthrough_problems, unlisted_secrets_exposure
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.versions import SINCE
from hermes_stacks.spec.stack import Stack

# The plugin's profile for each (network, writable workspace).
_PROFILES = {("open", True): "network", ("none", True): "workspace", ("none", False): "restricted"}
_KEYS_EXPOSURE = "That includes this project and its .keys folder, so keep servers' stacks in another place."
_PROBE = ("prlimit", "bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true")


def _profile(stack: Stack) -> str | None:
    return _PROFILES.get((stack.network, stack.workspace.writable))


def _own_bwrap(context: Context) -> list[str]:
    """The layout that the plugin documents, to prove what the host can do before the plugin is there."""
    stack, layout, limits = context.stack, context.layout, context.stack.bubblewrap
    command = ["prlimit"]
    command += [f"--as={limits.address_space * 2**20}"] if limits.address_space else []
    command += [f"--cpu={limits.cpu_time}"] if limits.cpu_time else []
    command += ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += ["--share-net"] if stack.network == "open" else []
    command += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    command += ["--tmpfs", layout.home]
    binds = [(layout.workspace, layout.workspace, stack.workspace.writable)]
    binds += [(mount.source, mount.target, mount.writable) for mount in context.mounts]
    for source, target, writable in binds:
        command += ["--bind" if writable else "--ro-bind", source, target]
    command += ["--chdir", layout.workspace]
    return command + (["prlimit", f"--nproc={limits.processes}"] if limits.processes else [])


class BubblewrapBackend(Backend):
    name = "bubblewrap"
    refuses = (
        refuse_all("image", "commands see the host's own programs", "remove it, or use the docker backend")
        | refuse_all(
            "limits.cpus limits.memory limits.processes limits.disk",
            "it limits each process, never a sandbox's total",
            "use bubblewrap.address_space, cpu_time and processes, or account.limits for totals",
        )
        | refuse_all("persistent", "the plugin keeps a scratch folder between commands", "remove it")
    )

    def problems(self, context: Context) -> Iterator[Problem]:
        yield from passthrough_problems(context)
        if not context.hermes.has("bubblewrap"):
            yield Problem(
                "backend",
                f"bubblewrap needs Hermes {SINCE['bubblewrap']} or later, not {context.hermes.version}",
                "install a newer Hermes, or use the docker backend",
            )
        if not _profile(context.stack):
            yield Problem(
                "workspace.writable",
                "the plugin has no profile with a read-only workspace and a network",
                "add `network: none`, or make the workspace writable",
            )

    def sandbox(self, context: Context) -> Sandbox:
        stack, workspace, block = context.stack, context.layout.workspace, context.stack.bubblewrap
        settings = {
            "profile": _profile(stack),
            "binds": [
                {"src": m.source, "dest": m.target, "readonly": not m.writable} for m in context.mounts
            ],
            "home_allow": block.home_allow,
            "memory_mb": block.address_space,
            "cpu_seconds": block.cpu_time,
            "max_procs": block.processes,
        }
        writable = [workspace] if stack.workspace.writable else []
        return Sandbox(
            workdir=workspace,
            write_roots=writable + [mount.target for mount in context.mounts if mount.writable],
            guarantees=frozenset(
                {"isolated", "own-processes", "private-tmp", "no-new-privileges", "host-workspace"}
            ),
            exposures=[
                "Commands can read the host's files that the account can, apart from the Hermes home and the "
                "dot entries of the account's home.",
                *([] if stack.dedicated or not stack.host.is_local else [_KEYS_EXPOSURE]),
                "Depending on the plugin's version, Hermes's file tools run on the host, outside bwrap.",
                *unlisted_secrets_exposure(context),
            ],
            roles=[
                Role(
                    "hermes_bubblewrap",
                    {"account": context.layout.account, "userns": stack.user_namespaces},
                    needs_root_unless=_PROBE,
                )
            ],
            plugin=self.name,
            unit_cannot_have=(
                "RestrictNamespaces",
                "ProtectKernelTunables",
                "ProtectKernelLogs",
                "ProtectHostname",
            ),
            config={
                "terminal": {"cwd": workspace, "env_passthrough": sorted(stack.env)},
                "plugins": {"entries": {self.name: {"settings": settings}}},
            },
            env=context.plain_variables,
            secret_env=context.secret_variables,
            without_hermes=_own_bwrap(context),
        )


BACKEND = BubblewrapBackend()
