"""Where a stack's things are on its host. Released stacks depend on these paths."""

from dataclasses import dataclass
from typing import Any

from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import map_scalars

# Stands for the login's home until the host is asked. Users' text cannot contain it, and Hermes
# expands it, so files that were rendered offline work as they are.
LOGIN_HOME = "${HOME}"
OUR_FOLDERS = ("/etc/hermes-stacks", "/var/lib/hermes-stacks", "/opt/hermes-stacks")


def with_home(value: Any, home: str) -> Any:
    return map_scalars(value, lambda item: item.replace(LOGIN_HOME, home) if isinstance(item, str) else item)


@dataclass(frozen=True, kw_only=True)
class Layout:
    account: str | None = None
    """None for the login's own account."""
    account_home: str
    policy: str
    """What the agent must not change: the claim, the launcher, the guards and the stamp of the last proof."""
    data: str
    software: str
    home: str
    workspace: str
    tmp: str

    @property
    def engine(self) -> str:
        return f"{self.data}/engine"

    @property
    def authorities(self) -> str:
        """The host's certificate authorities with the broker's. Sandboxes have the file at the same path."""
        return f"{self.tmp}/authorities.crt"

    @property
    def ssh_agent(self) -> str:
        """The folder with the socket of git's ssh-agent. On an SSH target, it is the socket itself."""
        return f"{self.tmp}/git"

    def expand(self, path: str) -> str:
        return self.account_home + path[1:] if path.startswith("~") else path


def policy_of(name: str, *, dedicated: bool, login_home: str = LOGIN_HOME) -> str:
    return f"/etc/hermes-stacks/{name}" if dedicated else f"{login_home}/.config/hermes-stacks/{name}"


def layout_of(name: str, stack: Stack, login_home: str = LOGIN_HOME) -> Layout:
    if stack.dedicated:
        data = f"/var/lib/hermes-stacks/{name}"
        return Layout(
            account=stack.account.name or f"hermes-{name}"[:32],
            account_home=f"{data}/account",
            policy=policy_of(name, dedicated=True),
            data=data,
            software="/opt/hermes-stacks",
            home=stack.home or f"{data}/hermes",
            workspace=stack.workspace.path or f"{data}/workspace",
            tmp=f"{data}/tmp",
        )

    def mine(path: str) -> str:
        return login_home + path[1:] if path.startswith("~") else path

    data = mine(f"~/.local/state/hermes-stacks/{name}")
    return Layout(
        account=None,
        account_home=login_home,
        policy=policy_of(name, dedicated=False, login_home=login_home),
        data=data,
        software=mine("~/.local/share/hermes-stacks"),
        # Not in ~/.hermes: a person's own gateway serves every profile there, without our guards.
        home=mine(stack.home or f"{data}/hermes"),
        workspace=mine(stack.workspace.path or f"~/hermes-workspaces/{name}"),
        tmp=f"{data}/tmp",
    )


def target_layout_of(name: str, stack: Stack) -> Layout:
    """Returns the stack's layout on its SSH target.

    No stack's name has a dot, so these folders never collide with a Hermes host's on the same machine.
    """
    data = f"/var/lib/hermes-stacks/{name}.target"
    return Layout(
        account=(stack.ssh and stack.ssh.user) or f"sandbox-{name}"[:32],
        account_home=f"{data}/account",
        policy=f"/etc/hermes-stacks/{name}.target",
        data=data,
        software="/opt/hermes-stacks",
        home="",
        workspace=stack.workspace.path or f"{data}/workspace",
        tmp=f"{data}/tmp",
    )
