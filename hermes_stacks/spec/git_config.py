"""The variables that set git up for commands. No file is written, so none can end up in the workspace."""

from hermes_stacks.spec.proxy import SSH_THROUGH_PROXY, host_and_port
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import SecretRef


def _ssh_variables(stack: Stack, socket: str) -> dict[str, str]:
    assert stack.agent.git
    known = {}
    for number, (server, login) in enumerate(stack.agent.git.ssh.items(), 1):
        host, port = host_and_port(f"ssh://{server}")
        known[f"GIT_KNOWN_HOST_{number}"] = f"{host if port == 22 else f'[{host}]:{port}'} {login.host_key}"
    options = [
        "-o BatchMode=yes -o StrictHostKeyChecking=yes -o UpdateHostKeys=no",
        "-o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null",
        f"-o 'KnownHostsCommand=/usr/bin/printenv {' '.join(known)}'",
    ]
    command = " ".join([SSH_THROUGH_PROXY if stack.account.egress else "ssh", *options])
    return known | {"GIT_SSH_COMMAND": command, "SSH_AUTH_SOCK": socket}


def git_variables(stack: Stack, socket: str) -> dict[str, str | SecretRef]:
    """Returns the variables for `agent.git`. `socket` is where commands find the ssh-agent."""
    if not (git := stack.agent.git):
        return {}
    found: dict[str, str | SecretRef] = {"GIT_TERMINAL_PROMPT": "0"}
    settings = [("user.name", git.name), ("user.email", git.email), ("push.autoSetupRemote", "true")]
    # On root's engine, the workspace belongs to another user than the container's.
    settings += [("safe.directory", "*")] if stack.backend == "docker" else []
    for number, (server, login) in enumerate(git.https.items(), 1):
        found[f"GIT_TOKEN_{number}"] = login
        answer = f'echo username={login.user}; echo "password=$GIT_TOKEN_{number}"'
        # The empty one drops the agent's own helpers, which would store the token.
        for helper in ("", f'!f() {{ test "$1" != get || {{ {answer}; }}; }}; f'):
            settings.append((f"credential.https://{server}.helper", helper))
    for index, (key, value) in enumerate(settings):
        found |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    found["GIT_CONFIG_COUNT"] = str(len(settings))
    return found | (_ssh_variables(stack, socket) if git.ssh else {})
