"""What a stack's keys become."""

import pytest

from hermes_stacks.backends import backend_named
from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.spec.stack import BACKEND_NAMES
from tests.support.offline import secrets


def hermes(version):
    return {"install": {"existing": "/opt/hermes", "version": version}}


@pytest.mark.parametrize(("version", "stamp"), [("0.19.0", 33), ("0.22.6", 50), ("0.23.1", 52)])
def test_safe_defaults_for_each_version(load, version, stamp):
    plan = make_plan(load({"backend": "docker", **hermes(version)}))
    config, is_new = plan.config, version != "0.19.0"
    assert plan.env["TERMINAL_ENV"] == config["terminal"]["backend"] == "docker"
    assert (config["approvals"]["mode"], config["approvals"]["cron_mode"]) == ("manual", "deny")
    assert config["skills"]["write_approval"] is config["tool_loop_guardrails"]["hard_stop_enabled"] is True
    assert config["_config_version"] == stamp
    assert config["terminal"].get("degraded_mode") == ("fail" if is_new else None)
    assert config.get("bot_desktop") == ({"placement": "terminal"} if is_new else None)


def test_bubblewrap_settings_are_the_plugins(load):
    values = {"backend": "bubblewrap", "mounts": [{"source": "/data", "target": "/mnt"}]}
    values["install"] = {"version": "0.23.5", "plugin": {}}
    plugins = make_plan(
        load(values | {"bubblewrap": {"home_allow": [".config/nvim"], "cpu_time": "unlimited"}})
    ).config["plugins"]
    assert plugins["enabled"] == ["bubblewrap"]
    assert plugins["entries"]["bubblewrap"]["settings"] == {
        "profile": "network",
        "binds": [{"src": "/data", "dest": "/mnt", "readonly": True}],
        "home_allow": [".config/nvim"],
        "memory_mb": 16384,
        "cpu_seconds": 0,
        "max_procs": 1024,
    }


def test_a_gateway_admits_only_those_named(load):
    gateway = {"telegram": {"allowed_users": [1234, "5678"]}, "discord": {"public": True}}
    values = {"backend": "docker", "host": "gw1", "gateway": gateway, **hermes("0.19.0")}
    plan = make_plan(load(values | {"secrets": secrets("TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN")}))
    assert {name: value for name, value in plan.env.items() if "USERS" in name} == {
        "TELEGRAM_ALLOWED_USERS": "1234,5678",
        "DISCORD_ALLOW_ALL_USERS": "true",
    }
    assert "Anyone on discord can talk to the agent." in plan.exposures


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "The network is open"),
        ({"backend": "local"}, "scheduled scripts, hooks and MCP servers run as"),
        ({"env": {"T": {"secret": "S"}}, "secrets": secrets("S")}, "given these secrets: T"),
        ({"approvals": {"mode": "off"}}, "Approvals are off"),
        ({"backend": "bubblewrap", "install": {"version": "0.23.5", "plugin": {}}}, "sees the workspace"),
        ({"backend": "singularity"}, "asks for no approval"),
        (
            {"backend": "singularity", "approvals": {"deny": ["*rm*"]}, **hermes("0.19.0")},
            "ignores the deny rules",
        ),
    ],
    ids=str,
)
def test_exposures_are_stated(load, values, words):
    assert words in " ".join(make_plan(load({"backend": "docker"} | values)).exposures)


def test_a_closed_stack_claims_no_open_network(load):
    assert "network" not in " ".join(make_plan(load({"backend": "docker", "network": "none"})).exposures)


@pytest.mark.parametrize(
    ("values", "home"),
    [
        ({}, "${HOME}/.hermes/profiles/acme"),
        ({"schema": 1}, "${HOME}/.hermes/profiles/acme"),
        ({"schema": 2}, "${HOME}/.local/state/hermes-stacks/acme/hermes"),
    ],
)
def test_only_a_new_schema_moves_your_own_hermes_home(load, values, home):
    assert load({"backend": "local"} | values).layout.home == home


@pytest.mark.parametrize(
    ("install", "ours"),
    [
        ({"version": "0.19.0"}, True),
        ({"version": "0.23.5"}, True),
        ({"version": "0.23.5", "plugin": {}}, False),
    ],
)
def test_bubblewrap_has_upstreams_plugin_only_on_request(load, install, ours):
    plan = make_plan(load({"backend": "bubblewrap", "install": install}))
    [plugin] = [role for role in plan.roles if role.name == "hermes_plugin"]
    assert ("commit" not in plugin.variables, "entries" not in plan.config["plugins"]) == (ours, ours)


@pytest.mark.parametrize("values", [hermes("0.19.0"), hermes("0.19.0") | {"schema": 2}, hermes("0.22.2")])
def test_nothing_is_downloaded_unasked(load, values):
    config = make_plan(load({"backend": "docker", **values})).config
    assert config.get("security", {}).get("allow_lazy_installs") is False


def test_update_checks_are_off_until_settings_ask_for_them(load):
    values = {"backend": "docker", "settings": {"updates": {"check": True}}, **hermes("0.23.1")}
    config = make_plan(load(values)).config
    assert (config["updates"]["check"], config["plugins"]["auto_update_check_hours"]) == (True, 0)


@pytest.mark.parametrize(("schema", "standalone"), [(1, True), (2, None)])
def test_your_own_gateway_is_kept_from_a_home_among_your_profiles(load, schema, standalone):
    config = make_plan(load({"backend": "docker", "schema": schema, **hermes("0.22.2")})).config
    assert config.get("gateway", {}).get("standalone") is standalone


def test_a_secret_is_refused_where_hermes_would_take_its_name_for_it(load):
    webhook = {"platforms": {"webhook": {"extra": {"secret": {"secret": "HOOK"}}}}}
    values = {"backend": "docker", "settings": webhook, "secrets": secrets("HOOK")}
    with pytest.raises(InvalidStack, match=r"settings\.platforms\.webhook\.extra\.secret.*\$\{HOOK\}"):
        load(values | hermes("0.19.0"))
    assert (
        make_plan(load(values | hermes("0.22.2"))).config["platforms"]["webhook"]["extra"]["secret"]
        == "${HOOK}"
    )


@pytest.mark.parametrize("name", BACKEND_NAMES)
def test_every_backend_gives_what_the_common_code_relies_on(load, name):
    values = {"backend": name, "host": "gw1", "gateway": {}, **hermes("0.22.2")}
    values |= {"ssh": {"target": "admin@worker", "address": "10.0.0.7", "port": 22}} if name == "ssh" else {}
    values["secrets"] = secrets(*getattr(backend_named(name), "credentials", ()))
    plan = make_plan(load(values | {"schema": 2}))
    assert plan.patch_policy["sendable"]
    assert plan.config.get("gateway", {}).get("strict", False) == (name != "local")
    if not plan.stack.is_cloud:
        assert plan.config["terminal"]["cwd"] == plan.sandbox.workdir
        assert plan.sandbox.shell
