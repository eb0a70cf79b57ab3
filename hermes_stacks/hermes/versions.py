"""The one table of what each Hermes version supports. docs/testing.md says which have been run."""

from dataclasses import dataclass
from typing import Literal

from hermes_stacks.host_agent.in_hermes.adapters import ADAPTERS

NEWEST_ON_PYPI = "0.19.0"
# The releases that need only their version, oldest first. One without a commit comes from PyPI.
RELEASES = {
    NEWEST_ON_PYPI: None,
    "0.23.1": "3b421578588243f920886e6fe79a6faa87ea026e",
    "0.23.5": "a428f5344f777ccafe389c79d5b09384abef1437",
}
NEWEST = list(RELEASES)[-1]
UV_VERSION = "0.13.15"  # for MCP servers that `uvx` starts
# What Hermes's browser tools call, as Hermes pins it. The package has a static program for each processor.
BROWSER_DRIVER = "pkg:npm/agent-browser@0.26.0"
BROWSER_DRIVER_SHA256 = "8a48cf4110d7dc2c12c1c4d6d25e0babdfa31604b537f05df0dc835fe2f854bf"

REPOSITORY = "https://github.com/NousResearch/hermes-agent.git"
PLUGIN_REPOSITORY = "https://github.com/NousResearch/hermes-official-plugins.git"
# As Hermes's own catalog pinned singularity 1.0.0. From bubblewrap 1.5.2, file tools run inside.
PLUGIN_COMMITS = {
    "bubblewrap": "72eb3b87215e98d11cecfb26ca95b86be73b32de",
    "singularity": "d46aced3031a8f533fdbf0806bc4cf0d0b28be07",
}

Feature = Literal[
    "allow_all_in_config",
    "any_openrouter_url",
    "browser_exec",
    "bubblewrap_plugin",
    "chat_loops",
    "config_outranks_env",
    "degraded_mode",
    "deny_rules_in_containers",
    "desktop_placement",
    "job_workers",
    "looks_at_workspace_path",
    "non_interactive_hard_stop",
    "own_proxy",
    "parts_as_plugins",
    "reads_through_sandbox",
    "references_in_gateway_settings",
    "serves_all_profiles",
    "settings_of_22",
    "singularity_plugin",
    "teams_host",
    "unattended_approvals",
    "unlimited_turns",
    "unlisted_providers",
    "unlisted_toolsets",
    "update_checks",
    "vercel_image",
    "vercel_sandbox",
]
# What each release is the first known to have. An earlier one may have it too.
PROFILES: dict[str, tuple[Feature, ...]] = {
    "0.20.0": ("job_workers", "settings_of_22", "unlimited_turns", "unlisted_providers", "unlisted_toolsets"),
    "0.21.0": ("looks_at_workspace_path", "vercel_sandbox"),
    "0.22.0": (
        "allow_all_in_config",
        "any_openrouter_url",
        "browser_exec",
        "chat_loops",
        "config_outranks_env",
        "degraded_mode",
        "deny_rules_in_containers",
        "desktop_placement",
        "non_interactive_hard_stop",
        "own_proxy",
        "reads_through_sandbox",
        "serves_all_profiles",
        "teams_host",
        "unattended_approvals",
        "update_checks",
    ),
    "0.22.2": ("references_in_gateway_settings", "vercel_image"),
    "0.22.6": ("bubblewrap_plugin", "singularity_plugin"),
    "0.23.0": ("parts_as_plugins",),
}
SINCE = {feature: version for version, features in PROFILES.items() for feature in features}
# A stamp lower than the release's own only makes Hermes offer a migration.
_CONFIG_VERSIONS = {"0.19.0": 33, "0.22.2": 50, "0.23.0": 52, "0.23.4": 54}
_CANNOT_START = {"0.21.3": ("daytona", "vercel_sandbox", "singularity")}


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


@dataclass(frozen=True)
class Hermes:
    version: str

    @property
    def series(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def is_known(self) -> bool:
        return _numbers(self.version)[:2] in ADAPTERS

    def at_least(self, version: str) -> bool:
        return _numbers(self.version) >= _numbers(version)

    def has(self, feature: Feature) -> bool:
        return self.at_least(SINCE[feature])

    def cannot_start(self, backend: str) -> bool:
        return backend in _CANNOT_START.get(self.version, ())

    @property
    def config_version(self) -> int:
        return max((stamp for since, stamp in _CONFIG_VERSIONS.items() if self.at_least(since)), default=33)
