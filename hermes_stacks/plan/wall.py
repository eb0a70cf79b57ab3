"""Hermes's wall, and the sidecars: sandboxes for the MCP servers, job scripts and hooks that it starts."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from hermes_stacks.backends.base import Bind, Context, Role, Sandbox
from hermes_stacks.backends.bubblewrap import bubblewrap_role, private_paths, project_paths
from hermes_stacks.backends.network import network_filter
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.launcher.ssh_agent import MOUNTED, SOCKET
from hermes_stacks.host_agent.protocol import denials_folder
from hermes_stacks.plan.browser import has_browser
from hermes_stacks.spec.proxy import proxy_variables
from hermes_stacks.spec.text import overlap
from hermes_stacks.trees import Tree, lookup

# Hermes has these in its own process, or runs them behind the wall.
_READ_BEHIND_THE_WALL = ("enter.json", "mended-hermes", "wall-init", "ssh", "scp", "ssh.json", "ssh-keys")
_OBSTACLES = {
    "system": "only Linux can build one",
    "namespaces": "this host allows your account no user namespaces",
    "program": "bubblewrap is missing, and only root can install it",
}


def writable_folders(context: Context, sandbox: Sandbox) -> list[str]:
    """Lists the host's folders that a sandbox or a sidecar can change, outside the Hermes home."""
    binds = context.binds() if "host-workspace" in sandbox.guarantees else []
    binds += [bind for own in _own_binds(context).values() for bind in own]
    return [source for source, _, writable in binds if writable]


def nests_sandboxes(sandbox: Sandbox) -> bool:
    """Returns whether Hermes starts bwrap itself, as upstream's plugin does. It then needs the workspace."""
    return sandbox.plugin == "bubblewrap" and not sandbox.plugin_is_ours


def _own_binds(context: Context) -> dict[str, list[Bind]]:
    return {
        f"mcp-{name}": [(context.layout.expand(m.source), m.target, m.writable) for m in server.mounts]
        for name, server in context.stack.agent.mcp.items()
    }


def _shown(context: Context) -> list[str]:
    skills = [path for path in context.shared_with_commands if not overlap(path, context.layout.home)]
    denials = [denials_folder(str(context.layout.account))] if context.stack.account.egress else []
    return [*map(context.layout.expand, context.stack.wall.show), *skills, *denials]


def launcher_policy(context: Context, sandbox: Sandbox) -> Tree:
    """Returns the policy of host_agent/launcher/wall.py, which is empty where there is no wall."""
    if not context.has_wall:
        return {}
    nests = nests_sandboxes(sandbox)
    named = set(map(context.layout.expand, context.stack.wall.show)).difference(project_paths(context))
    return {
        "files": list(_READ_BEHIND_THE_WALL),
        "guards": [*filter(None, [sandbox.guard]), "sidecar", *(["browser"] if has_browser(context) else [])],
        "shown": _shown(context),
        "writable": writable_folders(context, sandbox),
        "hidden": [path for path in private_paths(context) if path not in named],
        "tmp": context.hermes_tmp,
        "binds": [[source, source, writable] for source, _, writable in context.binds() if nests],
        "workdir": sandbox.workdir if sandbox.plugin_is_ours else "",
    }


def _command_lines(config: Tree) -> dict[str, list[list[str]]]:
    """Lists what the stack has each sidecar run."""
    servers, hooks, found = config.get("mcp_servers"), config.get("hooks"), {}
    for name, server in servers.items() if isinstance(servers, dict) else ():
        if isinstance(command := lookup(server, ("command",)), str):
            arguments = server["args"] if isinstance(server.get("args"), list) else []
            found[f"mcp-{name}"] = [[command, *map(str, arguments)]]
    for listed in hooks.values() if isinstance(hooks, dict) else ():
        for hook in listed if isinstance(listed, list) else ():
            with suppress(ValueError):  # Hermes reports a line that it cannot split
                if isinstance(line := lookup(hook, ("command",)), str) and line.strip():
                    found.setdefault("hook", []).append(shlex.split(line))
    return found


def has_sidecars(context: Context, config: Tree) -> bool:
    return bool(_command_lines(config)) or any(job.script for job in context.stack.agent.jobs.values())


def policy_files(context: Context, sandbox: Sandbox, hermes_command: str, config: Tree) -> dict[str, Tree]:
    if not context.has_wall:
        return {}
    stack, has_workspace = context.stack, "host-workspace" in sandbox.guarantees
    # Under both names, since a script was written either for the host or for the agent's commands.
    binds = {
        place: [source, place, writable]
        for (source, _, writable), (_, target) in zip(
            context.binds(), sandbox.host_names, strict=has_workspace
        )
        for place in (source, target)
    }
    authorities = context.layout.authorities
    own_binds = _own_binds(context) | {"job": context.ssh_agent_binds}
    sidecars = {
        "home": context.layout.home,
        "hermes": hermes_command,
        "commands": _command_lines(config),
        "hidden": private_paths(context),
        "workspace": sandbox.workdir if has_workspace else "",
        "binds": [
            *binds.values(),
            *([[authorities, authorities, False]] if context.brokerage.routes else []),
        ],
        "own_binds": {name: list(map(list, own)) for name, own in own_binds.items() if own},
        "network": True,
        **({} if stack.dedicated else network_filter(context)),
        "limits": {},
        "proxy_variables": proxy_variables(stack)
        | (context.broker_variables if stack.account.egress else {}),
        "variables": context.command_variables
        | context.plain_variables
        | ({"SSH_AUTH_SOCK": f"{MOUNTED}/{SOCKET}"} if context.has_ssh_agent else {}),
        "secret_variables": context.secret_variables,
    }
    return {
        "wall-init": {"script": "host_agent.launcher.wall_init"},
        "guard-client": {"script": "host_agent.launcher.guard_client"},
        "bubblewrap-init": {"script": "host_agent.sandbox.bwrap_init"},
        "sidecar": {"script": "host_agent.sandbox.sidecar"},
        "sidecar.json": {"data": sidecars},
    }


def roles(context: Context) -> list[Role]:
    """Returns the role that provides bubblewrap for the wall. The bubblewrap backend brings its own."""
    return [bubblewrap_role(context)] if context.has_wall and context.stack.backend != "bubblewrap" else []


def exposures(context: Context, sandbox: Sandbox) -> Iterator[str]:
    who = "the account" if context.stack.dedicated else "you"
    if not context.stack.has_sandbox:
        yield f"Hermes, scheduled scripts, hooks and MCP servers run as {who} too, outside any sandbox."
    elif not context.has_wall:
        yield (
            f"Hermes has NO WALL here, because {_OBSTACLES[context.wall_obstacle]}. Patches close the known "
            "ways from the workspace into Hermes, but one that is unknown leads to all that you can reach."
        )
        yield "Scheduled scripts, hooks and MCP servers run as you, outside any sandbox."
    elif nests_sandboxes(sandbox):
        yield "With upstream's plugin, Hermes's own process sees the workspace and `mounts`."


def problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    stack = context.stack
    if stack.wall.show and not stack.has_sandbox:
        yield Problem("wall.show", "the local backend has no wall", "remove it")
    for path in _shown(context) if stack.has_sandbox else ():
        if any(overlap(path, folder) for folder in writable_folders(context, sandbox)):
            key = "settings.skills.external_dirs" if path in context.shared_with_commands else "wall.show"
            yield Problem(key, f"commands can change `{path}`, so Hermes must not read it", "choose another")
