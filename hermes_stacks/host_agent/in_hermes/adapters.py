"""What we use of each Hermes series that Hermes does not publish. docs/hermes.md says how to add a series."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

# For each thing that we need, its `module:name`. With a `|`, either place will do.
_SERIES_19 = {
    "gateway": "gateway.run:GatewayRunner",
    "agent": "run_agent:AIAgent",
    "command_line": "hermes_cli.main:main",
    "discover_plugins": "hermes_cli.plugins:discover_plugins",
    "load_config": "hermes_cli.config:load_config",
    "model_endpoint": "hermes_cli.runtime_provider:resolve_runtime_provider",
    "terminal_settings": "tools.terminal_tool:_get_env_config",
    "override_task": "tools.terminal_tool:register_task_env_overrides",
    "terminal": "tools.terminal_tool:terminal_tool",
    "active_sandbox": "tools.terminal_tool:get_active_env",
    "end_sandbox": "tools.terminal_tool:cleanup_vm",
    "read_file": "tools.file_tools:read_file_tool",
    "write_file": "tools.file_tools:write_file_tool",
    "run_code": "tools.code_execution_tool:execute_code",
    "file_sync": "tools.environments.file_sync:FileSyncManager",
}
_SERIES_22 = _SERIES_19 | {
    "active_sandbox": "tools.terminal_tool_lifecycle:get_active_env",
    "end_sandbox": "tools.terminal_tool_lifecycle:cleanup_vm",
}
# The names moved at some time between the two series that have been run.
_SERIES_21 = {need: "|".join(dict.fromkeys([_SERIES_22[need], _SERIES_19[need]])) for need in _SERIES_19}
ADAPTERS = {(0, 19): _SERIES_19, (0, 21): _SERIES_21, (0, 22): _SERIES_22, (0, 23): _SERIES_22}
# Only `audit`, `import` and some checks need these, so a Hermes without them is not refused.
FOR_SOME_CHECKS = {
    "start_mcp": "tools.mcp_tool_discovery:discover_mcp_tools|tools.mcp_tool:discover_mcp_tools",
    "mcp_status": "tools.mcp_tool_discovery:get_mcp_status|tools.mcp_tool:get_mcp_status",
    "platform_toolsets": "hermes_cli.tools_config:_get_platform_tools",
    "tool_definitions": "model_tools:get_tool_definitions",
    "tool_registry": "tools.registry:registry",
    "resolve_toolset": "toolsets:resolve_toolset",
    "load_soul": "agent.prompt_builder:load_soul_md",
    "view_skill": "tools.skills_tool:skill_view",
    "list_jobs": "cron.jobs:list_jobs",
    "next_run": "cron.jobs:compute_next_run",
    "scan_prompt": "tools.cronjob_prompt_scan:_scan_cron_prompt|tools.cronjob_tools:_scan_cron_prompt",
    "skill_index": "agent.prompt_builder:build_skills_system_prompt",
    "toolset_of": "model_tools:get_toolset_for_tool",
    "timezone": "hermes_time:get_timezone",
    "attachment": "gateway.platforms.base:validate_media_delivery_path",
    "known_setting": "hermes_cli.config:_validate_config_key",
    "default_config": "hermes_cli.config_defaults:DEFAULT_CONFIG|hermes_cli.config:DEFAULT_CONFIG",
    "gateway_config": "gateway.config:load_gateway_config",
    "gateway_settings": "gateway.run:_load_gateway_config",
    "gateway_model": "gateway.run:_resolve_gateway_model",
    "platform": "gateway.config:Platform",
    "sender": "gateway.session:SessionSource",
    "approval_mode": "tools.approval_context:_get_approval_mode|tools.approval:_get_approval_mode",
    "cron_mode": "tools.approval_context:_get_cron_approval_mode|tools.approval:_get_cron_approval_mode",
    "find_engine": "tools.environments.docker:find_docker",
}

# What our own bubblewrap plugin needs besides. It is one file in Hermes's process, so it cannot ask here.
_BASE = "tools.environments.base:BaseEnvironment"
_PROVIDER = "agent.terminal_env_provider:TerminalEnvironmentProvider"
_BY_HAND = (
    "tools.terminal_tool:_create_environment",
    "tools.terminal_tool:check_terminal_requirements",
    "tools.terminal_tool:registry",
)
PLUGIN_NEEDS = (_BASE, *(f"{_PROVIDER}|{place}" for place in _BY_HAND))

# Files and folders of a home in which any series keeps credentials. `destroy` deletes them.
CREDENTIALS = (
    *(".env", ".env.*", ".op.env*", "auth.json*", "auth", "shared/nous_auth.json", ".anthropic_oauth.json"),
    *(
        "mcp-tokens",
        "stack-credentials",
        "vault",
        "webapp",
        ".git-credentials",
        "cache/bws_cache*",
        "slack_tokens.json",
        "weixin/accounts",
    ),
    *("browser-profile", "browser-profiles", "browser_profiles", "browser_auth", "chrome-debug"),
    *("google_token.json*", "google_oauth*.json", "google_client_secret.json*", "google_chat_user_*"),
    *(
        above + name
        for above in ("", "platforms/")
        for name in ("pairing/*-pending.json", "whatsapp/session", "matrix/store")
    ),
)
# These have settings or data too, so `destroy` only names them.
MAY_HOLD_CREDENTIALS = (
    *("webhook_subscriptions.json", "honcho.json", "mem0.json", "hindsight/config.json", "npmrc", "proxy"),
    *("credentials", "backups", "profile-exports"),
    *(f"home/{name}" for name in (".ssh", ".git-credentials", ".netrc", ".aws", ".config/gh")),
)
# How the names in a home begin that no sandbox is shown, even if a skill declares them. `/` ends a name.
PRIVATE = (
    *(".", "auth.", "config.yaml", "state.db", "sessions", "memories", "profiles", "mcp-tokens"),
    *("auth/", "vault/", "webapp/", "browser-profile/", "pairing/", "platforms/", "whatsapp/"),
    *("browser-profiles/", "browser_profiles/", "browser_auth/", "chrome-debug/", "shared/", "weixin/"),
    *("matrix/", "slack_tokens.json", "cache/bws_cache", "webhook_subscriptions.json", "backups/"),
)


def adapter_for(version: str) -> dict[str, str]:
    """Returns the adapter for a Hermes version. An unknown series gets that of the newest one before it."""
    series = tuple(map(int, version.split(".")[:2]))
    return ADAPTERS[max((known for known in ADAPTERS if known <= series), default=min(ADAPTERS))]


@functools.cache
def _moves() -> dict[str, str]:
    """Reads Hermes's own table of the modules that it has moved into `hermes_agent`, without running it."""
    package = importlib.util.find_spec("hermes_agent")
    for folder in (package and package.submodule_search_locations) or ():
        if (table := Path(folder, "compat/moves.py")).is_file():
            for statement in ast.parse(table.read_bytes()).body:
                if isinstance(statement, ast.AnnAssign) and ast.unparse(statement.target) == "MOVES":
                    return dict(ast.literal_eval(statement.value or "{}"))
    return {}


def current_place(place: str) -> str:
    """Returns the name that this Hermes has for a `module:name`."""
    module, _, name = place.partition(":")
    moved = [old for old in _moves() if f"{module}.".startswith(f"{old}.")]
    old = max(moved, key=len, default="")
    return f"{_moves()[old]}{module[len(old) :]}:{name}" if old else place


def _defines(place: str) -> bool:
    """Tells whether this Hermes has a `module:name`.

    It reads the module without running it: Hermes takes seconds to load, and writes as it does.
    """
    module, _, name = current_place(place).partition(":")
    package, *steps = module.split(".")
    found = importlib.util.find_spec(package)
    for step in steps:  # find_spec would run each package on the way
        found = found and PathFinder.find_spec(f"{found.name}.{step}", found.submodule_search_locations or [])
    loader: Any = found and found.loader
    try:
        return name in loader.get_code(module).co_names
    except (AttributeError, SyntaxError):  # no such module, or one that cannot load
        return False


def missing(version: str, source: str, with_plugin: bool, patched: tuple[str, ...] = ()) -> list[str]:
    """Lists the needed names that this Python's Hermes lacks.

    None of its code runs, not even its bootstrap.
    """
    sys.path[:0] = [source] if source else []
    needs = [*adapter_for(version).values(), *(PLUGIN_NEEDS if with_plugin else ()), *patched]
    return [
        need.replace("|", " or ") for need in dict.fromkeys(needs) if not any(map(_defines, need.split("|")))
    ]


class Installed:
    """The Hermes of this Python. `source` is its checkout, if it is not among the packages."""

    def __init__(self, version: str, source: str) -> None:
        self.places = adapter_for(version) | FOR_SOME_CHECKS
        sys.path[:0] = [source] if source else []
        if importlib.util.find_spec("hermes_bootstrap"):
            importlib.import_module("hermes_bootstrap")

    def __getitem__(self, need: str) -> Any:
        *others, last = self.places[need].split("|")
        module, _, name = current_place(next(filter(_defines, others), last)).partition(":")
        return getattr(importlib.import_module(module), name)
