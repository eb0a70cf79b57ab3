"""Under the Python of Hermes 0.19: its own reading of our platforms' variables and our providers' names."""

import importlib.metadata
import json
import os
import sys

os.environ["HERMES_DISABLE_LAZY_INSTALLS"] = "1"

from cron.scheduler import _get_home_target_chat_id
from gateway.config import Platform, load_gateway_config
from gateway.platform_registry import platform_registry
from gateway.run import GatewayRunner
from gateway.session import SessionSource
from hermes_cli import auth, config, plugins
from toolsets import TOOLSETS


def platform_faults(name, variables):
    os.environ.update(variables)
    gateway = load_gateway_config()
    if (enabled := [each.value for each, its in gateway.platforms.items() if its.enabled]) != [name]:
        yield f"{name} turns on {enabled}"
    if any(key.endswith("_ALLOWED_USERS") for key in variables):
        runner = GatewayRunner(gateway)
        sources = (SessionSource(Platform(name), chat_id="1", user_id=user) for user in "79")
        if list(map(runner._is_user_authorized, sources)) != [True, False]:
            yield f"{name} has another allowlist"
    home = gateway.get_home_channel(Platform(name))
    if "8" in variables.values() and "8" not in (_get_home_target_chat_id(name), home and home.chat_id):
        yield f"{name} has no home channel"
    for key in variables:
        del os.environ[key]


def provider_faults(name, ours):
    if name not in ("auto", "moa", "vertex"):  # which Hermes resolves elsewhere
        yield from (
            alias for alias in (name, *ours["aliases"].split()) if auth.resolve_provider(alias) != name
        )
    theirs = auth.PROVIDER_REGISTRY.get(name)
    if theirs and ours["keys"] and tuple(ours["keys"].split()) != theirs.api_key_env_vars:
        yield f"{name} has other keys"


if __name__ == "__main__":
    question = json.load(sys.stdin)
    plugins.discover_plugins()
    for entry in platform_registry.plugin_entries():
        entry.check_fn = lambda: True  # whether its library is there
    faults = [fault for each in question["platforms"].items() for fault in platform_faults(*each)]
    faults += [fault for each in question["providers"].items() for fault in provider_faults(*each)]
    everything = {each.value for each in Platform} | {
        each.name for each in platform_registry.plugin_entries()
    }
    faults += everything - question["platforms"].keys() - {"local", "relay"}
    faults += {auth.resolve_provider(name) for name in auth.PROVIDER_REGISTRY} - question["providers"].keys()
    plain = [
        name for name, each in TOOLSETS.items() if not name.startswith("hermes-") and not each["includes"]
    ]
    answer = {
        "faults": faults,
        "settings": [key for key in config._known_top_level_keys() if key != "_config_version"],
        "toolsets": [name for name in plain if name != "coding"],
        "extras": importlib.metadata.metadata("hermes-agent").get_all("Provides-Extra"),
    }
    print(json.dumps(answer))
