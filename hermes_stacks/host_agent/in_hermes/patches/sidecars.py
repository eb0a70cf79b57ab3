"""Patches that start MCP servers, jobs' scripts and hooks each in a sandbox, through `sidecar`."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import traceback
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_SIDECAR_VARIABLES = "HERMES_STACKS_VARIABLES"
_MALWARE_CHECK_SECONDS = 12


def _sidecar_environment(variables: dict[str, Any]) -> dict[str, str]:
    """Returns the environment for the program `sidecar`, which gives the sandbox only the `variables`."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("HERMES_STACKS_")}
    given = json.dumps({name: str(value) for name, value in variables.items()})
    return {**ours, "PATH": os.environ.get("PATH", os.defpath), _SIDECAR_VARIABLES: given}


def _in_sidecar(policy: Policy, name: str, command: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Returns Popen's arguments for running the command in the named sidecar."""
    words = [command] if isinstance(command, (str, bytes, os.PathLike)) else list(command)
    shell = [options.get("executable") or "/bin/sh", "-c"] if options.get("shell") else []
    ours = {"shell": False, "executable": None, "cwd": "/", "env": _sidecar_environment({})}
    return {**options, **ours, "args": [policy["sidecar"], name, *shell, *words]}


class _SidecarSubprocess:
    """Stands in for `subprocess` in one module of Hermes."""

    def __init__(self, policy: Policy, name: str) -> None:
        self._policy, self._name = policy, name

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(subprocess, attribute)
        if attribute not in ("Popen", "run", "call", "check_call", "check_output"):
            return found
        return lambda args, **options: found(**_in_sidecar(self._policy, self._name, args, options))


def _route_module_of(function: Any, policy: Policy, name: str) -> None:
    names = inspect.unwrap(function).__globals__
    if "subprocess" not in names:
        raise RuntimeError(f"hermes-stacks cannot put this Hermes's {name} into a sandbox, so it did not run")
    names["subprocess"] = _SidecarSubprocess(policy, name)


@patch("sidecar", "cron.scheduler_script:_run_job_script|cron.scheduler:_run_job_script", required=True)
def _job_script(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    _route_module_of(original, policy, "job")
    return original(*given, **named)


@patch(
    "sidecar",
    "agent.shell_hooks:_spawn",
    "gateway.platforms.webhook_filters:WebhookRouteProcessor.run_route_script",
    required=True,
)
def _hook(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    _route_module_of(original, policy, "hook")
    return original(*given, **named)


@patch("sidecar", "subprocess:Popen.__init__", required=True)
def _shell_line(policy: Policy, original: Any, process: Any, args: Any, *more: Any, **options: Any) -> Any:
    """Makes Hermes run shell command lines in the `hook` sidecar. Those of plugins are exempt.

    Hermes uses a shell only for a line from a setting, such as a quick command.
    """
    if not options.get("shell") or any(
        frame.f_globals.get("__name__", "").startswith("hermes_plugins.")
        for frame, _ in traceback.walk_stack(sys._getframe())
    ):
        return original(process, args, *more, **options)
    options = _in_sidecar(policy, "hook", args, options)
    return original(process, options.pop("args"), *more, **options)


@patch(
    "sidecar",
    "tools.mcp_tool_transport:MCPServerTransportMixin._run_stdio|tools.mcp_tool:MCPServerTask._run_stdio",
    required=True,
)
async def _mcp_server(policy: Policy, original: Any, server: Any, config: dict[str, Any]) -> Any:
    if not config.get("command"):  # which Hermes explains
        return await original(server, config)
    command, arguments = str(config["command"]).strip(), [str(each) for each in config.get("args") or ()]
    # Hermes's own check would see only `sidecar`. As there, a check that gets no answer stops nothing.
    check = importlib.import_module("tools.osv_check").check_package_for_malware
    with contextlib.suppress(asyncio.TimeoutError):
        asked = asyncio.to_thread(check, command, arguments)
        if malware := await asyncio.wait_for(asked, _MALWARE_CHECK_SECONDS):
            raise ValueError(f"MCP server '{server.name}': {malware}")
    folder = ["env", f"--chdir={config['cwd']}"] if config.get("cwd") else []
    routed = {
        "command": policy["sidecar"],
        "args": [f"mcp-{server.name}", *folder, os.path.expanduser(command), *arguments],
        "env": _sidecar_environment(config.get("env") or {}),
        "cwd": "/",
    }
    return await original(server, {**config, **routed})


@patch("goal_gates", "hermes_cli.goals:run_gate", required=True)
def _goal_gate(policy: Policy, original: Any, *given: Any, **named: Any) -> tuple[bool, int, str]:
    """Makes Hermes refuse to run a goal's gate.

    Anyone in a chat can write its command, and a sidecar may reach more than the commands' sandbox.
    """
    return False, -1, "Refused: a gate would run outside the sandbox. Remove it with /goal gate clear."
