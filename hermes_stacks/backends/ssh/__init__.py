"""Commands run on a second host, as an unprivileged account that is made for them."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Backend, Context, Role, Sandbox, Target, because
from hermes_stacks.backends.keys import EGRESS, keys
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.sandbox.shell import SHELL
from hermes_stacks.spec.blocks.ssh import Ssh
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.layout import target_layout_of
from hermes_stacks.spec.proxy import broker_variables, egress_variables, tunnel_end
from hermes_stacks.spec.variables import steers_hermes
from hermes_stacks.trees import Tree

ALIAS = "target.hermes-stacks.invalid"
_UNSET = Ssh(target=Host(address="missing.invalid"))  # so that a stack without the block gets all its errors


def keys_folder(context: Context) -> str:
    return f"{context.layout.policy}/ssh-keys"


def _target(context: Context, block: Ssh) -> Target:
    stack, layout = context.stack, target_layout_of(context.name, context.stack)
    variables: Tree = {
        "account": layout.account,
        "home": layout.account_home,
        "policy": layout.policy,
        "accept": sorted(context.variables),
        "variables": egress_variables(stack),
    }
    from_peer = ["public_key"]
    if context.brokerage.for_commands:
        variables["variables"] = egress_variables(stack) | broker_variables(
            stack, f"{layout.policy}/authorities.crt"
        )
        variables["tunnel"] = "{}:{}".format(*tunnel_end(context.name))
        from_peer.append("authority")
    if context.has_ssh_agent:
        variables["ssh_agent"] = True
        variables["variables"] |= {"SSH_AUTH_SOCK": layout.ssh_agent}  # which ssh never sends
    access = Role("hermes_ssh_target", variables, from_peer=tuple(from_peer))
    return Target(block.target, layout, [access])


def _client_role(context: Context, block: Ssh, user: str | None) -> Role:
    stated = {"hostname": block.address, "port": block.port}
    variables = {"account": context.layout.account, "folder": keys_folder(context), "alias": ALIAS}
    variables |= {"user": user, "key": block.key}
    return Role(
        "hermes_ssh_client",
        variables | stated,
        needs_root_unless=("ssh", "-V"),
        from_peer=("host_keys", *(key for key, value in stated.items() if not value)),
    )


class SshBackend(Backend):
    name = "ssh"
    enforces = keys(EGRESS, "workspace.path env")
    reasons = (
        because(
            "image mounts workspace.writable persistent",
            "commands run directly on the target",
            "remove it, or use the docker backend",
        )
        | because(
            "limits.cpus limits.memory limits.processes limits.disk",
            "a login has no limits of its own",
            "use account.limits, which hold on the target too",
        )
        | because("network", "commands have the target's network", "use `account.egress: {allow: []}`")
    )

    def problems(self, context: Context) -> Iterator[Problem]:
        stack = context.stack
        if not (block := stack.ssh):
            yield Problem("ssh.target", "is required", "add `hermes:ssh: {target: admin@HOST}`")
            return
        if block.target.is_local or not block.target.sudo:
            yield Problem("ssh.target", "must be reached over SSH, with sudo", "write it like admin@HOST")
        if target_layout_of(context.name, stack).account in ("root", block.target.user):
            yield Problem(
                "ssh.user", "is the target's administrator", "name a new account, or remove the key"
            )
        if (stack.workspace.path or "").startswith("~"):
            yield Problem("workspace.path", "`~` is ambiguous on the target", "write an absolute path")
        for name in filter(steers_hermes, stack.env):
            yield Problem(
                f"env.{name}", "would also change ssh and the target's shell", "choose another name"
            )

    def sandbox(self, context: Context) -> Sandbox:
        layout, block = context.layout, context.stack.ssh or _UNSET
        target, guard = _target(context, block), f"{layout.policy}/ssh"
        workspace, user = target.layout.workspace, target.layout.account
        policy = {
            "alias": ALIAS,
            "config": f"{keys_folder(context)}/config",
            "home": layout.home,
            "tmp": context.hermes_tmp,
            "variables": context.plain_variables,
            "secret_variables": context.secret_variables,
        }
        return Sandbox(
            workdir=workspace,
            write_roots=[workspace, "/tmp"],
            guarantees=frozenset({"isolated", "isolated-tools", "only-listed-variables"}),
            exposures=[
                "Commands can read what any account on the target can, and share its /tmp.",
                "Hermes copies skills, their credential files and its caches to the target.",
            ],
            roles=[_client_role(context, block, user)],
            target=target,
            sendable=(workspace, target.layout.account_home, "/tmp"),
            config={
                "terminal": {
                    "cwd": workspace,
                    "ssh_host": ALIAS,
                    "ssh_user": user,
                    "ssh_port": 22,
                    "env_passthrough": [],
                }
            },
            policy_files={
                "ssh": {"script": "backends.ssh.host.guard"},
                "scp": {"script": "backends.ssh.host.guard"},
                "ssh.json": {"data": policy},
            },
            on_path=True,
            connects_to=((block.address or "", block.port or block.target.port or 0),),
            reset=[guard, "--close-connections"],
            discard=[guard, "--close-connections"],  # the proof's own
            shell=[guard, SHELL, workspace],
            without_hermes=[guard, ALIAS],
        )


BACKEND = SshBackend()
