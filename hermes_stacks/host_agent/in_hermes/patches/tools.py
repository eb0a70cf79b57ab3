"""Patches that give the model only the tools that the stack lists.

The policy's `tools` has their `names`, the `toolsets` that are admitted whole, and the operator's `plugins`.
"""

from __future__ import annotations

import importlib
import json
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

PLUGIN_TOOLS: set[str] = set()
_TOOL_SEARCH = ("tool_search", "tool_describe", "tool_call")  # they find only what is offered


def with_note(result: Any, key: str, note: object) -> Any:
    """Adds a key to a tool's result, if that is the usual JSON object."""
    try:
        return json.dumps({**json.loads(result), key: note}, ensure_ascii=False)
    except (TypeError, ValueError):
        return result


def _is_admitted(policy: Policy, registry: Any, name: str) -> bool:
    if name in policy["tools"]["names"] or name in PLUGIN_TOOLS:
        return True
    toolset = registry.get_toolset_for_tool(name) or ""
    return toolset.startswith("mcp-") or toolset in policy["tools"]["toolsets"]


@patch("tools", "hermes_cli.plugins:PluginContext.register_tool")
def _plugin_tool(policy: Policy, original: Any, context: Any, name: str, *more: Any, **named: Any) -> Any:
    """Admits the tools that the operator's plugins register.

    Hermes also loads plugins of its own, which nobody enabled.
    """
    if {context.manifest.name, context.manifest.key} & set(policy["tools"]["plugins"]):
        PLUGIN_TOOLS.add(name)
    return original(context, name, *more, **named)


@patch("tools", "tools.registry:ToolRegistry.get_definitions", required=True)
def _tool_offer(
    policy: Policy, original: Any, registry: Any, tool_names: Any, *more: Any, **named: Any
) -> Any:
    return original(
        registry, {name for name in tool_names if _is_admitted(policy, registry, name)}, *more, **named
    )


@patch("tools", "tools.registry:ToolRegistry.dispatch", required=True)
def _tool_call(policy: Policy, original: Any, registry: Any, name: str, *more: Any, **named: Any) -> Any:
    if not _is_admitted(policy, registry, name):
        return json.dumps({"error": f"Refused: the stack does not give the agent the tool {name}."})
    return original(registry, name, *more, **named)


@patch("tools", "agent.turn_context:build_turn_context", required=True)
def _unregistered_tools(policy: Policy, original: Any, agent: Any, *more: Any, **named: Any) -> Any:
    """Removes from each turn the unlisted tools that Hermes adds past its registry.

    Only the memory provider's and the context engine's stay.
    """
    turn = original(agent, *more, **named)
    registry, memory = (
        importlib.import_module("tools.registry").registry,
        getattr(agent, "_memory_manager", None),
    )
    chosen = {*_TOOL_SEARCH, *getattr(agent, "_context_engine_tool_names", ())}
    chosen.update(memory.get_all_tool_names() if memory else ())
    names = {*agent.valid_tool_names, *(tool["function"]["name"] for tool in agent.tools or ())}
    if others := {name for name in names - chosen if not _is_admitted(policy, registry, name)}:
        agent.tools = [tool for tool in agent.tools or () if tool["function"]["name"] not in others]
        agent.valid_tool_names = set(agent.valid_tool_names) - others
    return turn


@patch(
    "no_kanban",
    "gateway.run_busy:GatewayBusySessionMixin._check_slash_access"
    "|gateway.run:GatewayRunner._check_slash_access",
    required=True,
)
def _kanban_command(policy: Policy, original: Any, runner: Any, source: Any, canonical_cmd: str) -> Any:
    """Makes Hermes refuse /kanban.

    A board's workers are other Hermes processes, in folders of the host and outside all limits.
    """
    if canonical_cmd == "kanban":
        return "Refused: the stack does not give the agent a kanban board."
    return original(runner, source, canonical_cmd)
