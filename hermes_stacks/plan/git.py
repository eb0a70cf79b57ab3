"""`agent.git`: its programs, its ssh-agent and its refusals. spec/git_config.py has its variables."""

import shlex
from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.backends.ssh import ALIAS, keys_folder
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.launcher import ssh_agent
from hermes_stacks.plan.wall import nests_sandboxes
from hermes_stacks.spec.git_config import git_variables
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.trees import Tree

_HAS_GIT = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=a.b GIT_CONFIG_VALUE_0=c git config a.b"
_HAS_SSH = r"command -v ssh-agent && ssh -V 2>&1 | grep -Eq '^OpenSSH_(8\.9|9\.|[1-9][0-9])'"


def roles(context: Context, *, runs_commands: bool) -> list[Role]:
    """Returns the role for one of the stack's hosts. `runs_commands` if they use that host's programs."""
    tests = {"git": _HAS_GIT} if context.stack.agent.git and runs_commands else {}
    tests |= {"ssh": _HAS_SSH} if context.has_ssh_agent else {}
    has_all = ("sh", "-c", " && ".join(tests.values()))
    return [Role("hermes_git", {"tests": tests}, needs_root_unless=has_all)] if tests else []


def policy_files(context: Context, sandbox: Sandbox) -> dict[str, Tree]:
    if not ((git := context.stack.agent.git) and git.ssh):
        return {}
    host_keys = {
        name: [login.host_key for login in git.ssh.values() if login.key.secret == name]
        for name in git.key_secrets
    }
    tunnel = []
    if sandbox.target:
        far = sandbox.target.layout.ssh_agent
        # With -y its own errors go to the log, and what the target prints does not.
        tunnel = ["ssh", "-yT", "-F", f"{keys_folder(context)}/config", "-oStrictHostKeyChecking=yes"]
        tunnel += ["-oExitOnForwardFailure=yes", f"-R{far}:./{ssh_agent.SOCKET}", ALIAS]
        # It ends, and is made anew, when the far socket is deleted. `echo` fails once the connection is gone.
        tunnel += [f"while test -S {shlex.quote(far)} && echo; do sleep 2; done"]
    return {
        ssh_agent.SCRIPT: {"script": "host_agent.launcher.ssh_agent"},
        ssh_agent.POLICY: {
            "data": {"folder": context.layout.ssh_agent, "host_keys": host_keys, "tunnel": tunnel}
        },
        ssh_agent.SECRETS: {"secrets": git.key_secrets},
    }


def problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    stack = context.stack
    if not (git := stack.agent.git):
        return
    if stack.is_cloud:
        yield Problem("agent.git", f"cannot set up commands on {stack.backend}", "use a self-hosted backend")
    if git.urls and stack.network == "none":
        fix = "set `network: open`, and narrow it with `account.egress`"
        yield Problem("agent.git", "names a server, but commands have no network", fix)
    if git.ssh and nests_sandboxes(sandbox):
        yield Problem("agent.git.ssh", "upstream's plugin cannot show commands an ssh-agent", "use `https`")
    for name in sorted(stack.env.keys() & git_variables(stack, "").keys()):
        yield Problem(f"env.{name}", "is set by agent.git", "remove it")
    for server, login in git.ssh.items():
        key, name = f"agent.git.ssh.{server}.key", login.key.secret
        yield from context.missing_secret(key, name)
        if name in (*stack.agent.credential_secrets, *REGISTRY_LOGIN):
            yield Problem(key, f"{name} has another use, and a key must stay outside", "use another secret")
