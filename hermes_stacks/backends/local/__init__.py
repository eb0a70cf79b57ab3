"""No sandbox: commands run on the host, as the account."""

from collections.abc import Iterable

from hermes_stacks.backends.base import Backend, Context, Sandbox, because
from hermes_stacks.backends.keys import EGRESS, keys
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.passthrough import passthrough_problems


class LocalBackend(Backend):
    name = "local"
    enforces = keys(EGRESS, "workspace.path env")
    reasons = because(
        "image workspace.writable limits.cpus limits.memory limits.processes limits.disk network mounts"
        " persistent",
        "it is no sandbox, and commands run directly on the host",
        "remove the key, or use the bubblewrap or docker backend",
    )

    def problems(self, context: Context) -> Iterable[Problem]:
        return passthrough_problems(context.stack)

    def sandbox(self, context: Context) -> Sandbox:
        workspace = context.layout.workspace
        return Sandbox(
            workdir=workspace,
            write_roots=[workspace],
            host_names=[[workspace, workspace]],
            shell=["env", "--"],
            guarantees=frozenset({"host-workspace"}),
            exposures=[
                "NO SANDBOX: commands run directly on the host and can read all that the account can, "
                "the stack's secrets included."
            ],
            config={"terminal": {"cwd": workspace, "env_passthrough": sorted(context.variables)}},
            env=context.plain_variables,
            secret_env=context.secret_variables,
        )


BACKEND = LocalBackend()
