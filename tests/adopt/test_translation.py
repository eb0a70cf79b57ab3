"""From a home's files to a stack, offline."""

import json

import pytest
import yaml

from hermes_stacks.adopt.finding import Found
from hermes_stacks.adopt.home import Home
from hermes_stacks.adopt.stack_file import text_of
from hermes_stacks.adopt.translation import translate
from hermes_stacks.errors import UsageError
from hermes_stacks.project.layers import read_layers

SOURCE = {"user": "ada", "home": "/home/ada/.hermes"}
DEFAULTS = {"agent": {"max_turns": 90}, "approvals": {"mode": "smart"}, "browser": {"timeout": 30}}
BOT = "TELEGRAM_BOT_TOKEN=1:SeCrEt-bot\n"


def imported(config, env="", version="0.19.0", files=(), inherited=None, **hermes):
    contents = {"config.yaml": yaml.safe_dump(config) if isinstance(config, dict) else config, ".env": env}
    contents = {
        name: text if isinstance(text, bytes) else text.encode()
        for name, text in (contents | dict(files)).items()
    }
    home = Home(SOURCE["home"], contents, sorted(contents), {"environment": inherited or {}})
    hermes = {"version": version, "command": "/opt/h/bin/hermes", "answer": json.dumps(DEFAULTS), **hermes}
    draft, _ = translate("ada", "gw1", Found([home], hermes if version else {}, "ada", "/home/ada"), SOURCE)
    assert "SeCrEt" not in text_of(draft) + str(draft.notes)
    return draft


def noted(draft, kind):
    return {note.key: note.text for note in draft.notes if note.kind == kind}


def test_defaults_and_nulls_leave_a_short_stack():
    draft = imported({"agent": {"max_turns": 90, "mine": None}, "browser": None, "_config_version": 22})
    assert draft.values == {
        "schema": 2,
        "host": "gw1",
        "install": {"pypi": "0.19.0"},
        "copy_from": SOURCE,
        "backend": "local",
    }
    assert noted(draft, "changed")["approvals.mode"] == 'It was "smart", and is now "manual".'
    assert "was null" in noted(imported({"browser": {"timeout": None}}), "changed")["browser.timeout"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffKEY=SeCrEt-1\r\nOTHER=SeCrEt-1/x\r\n",
        "export KEY='SeCrEt-1'\n# a comment\n\nOTHER=\"${KEY}/x\"  # another\nEMPTY=\n",
        "KEY=SeCrEt-1\nOTHER=SeCrEt-1/x".encode("utf-16"),
    ],
)
def test_env_as_people_save_it(saved):
    draft = imported("\ufeffagent:\r\n  max_turns: 5\r\n", saved)
    assert draft.secrets == {"KEY": "SeCrEt-1", "OTHER": "SeCrEt-1/x"}
    assert draft.values["settings"] == {"agent": {"max_turns": 5}}


def test_this_machines_variables_stay_here(monkeypatch):
    monkeypatch.setenv("OPERATORS", "SeCrEt-of-the-operator")
    draft = imported({"display": {"skin": "${OPERATORS}"}}, "A=x${OPERATORS}\n")
    assert draft.secrets == {"A": "x"}
    assert "OPERATORS" in noted(draft, "left out")["display.skin"]


@pytest.mark.parametrize(
    "config",
    [
        {"model": {"provider": "custom", "default": "m", "base_url": "http://a/v1", "api_key": "SeCrEt"}},
        {"custom_providers": [{"name": "a", "api_key": "SeCrEt"}]},
        {"auxiliary": {"vision": {"base_url": "https://me:SeCrEt@example.com"}}},
        {"dashboard": {"basic_auth": {"secret": "SeCrEt"}}},
        {"mcp_servers": {"a": {"url": "https://example.com/mcp?k=SeCrEt"}}},
        {"mcp_servers": {"a": {"url": "https://example.com", "headers": {"X-Mine": "SeCrEt-header"}}}},
        {"mcp_servers": {"a": {"command": "npx", "args": ["a", "--api-key", "SeCrEt"]}}},
        {"mcp_servers": {"a": {"command": "npx", "args": ["--token=SeCrEt"], "env": {"DB": "SeCrEt-db"}}}},
        {"quick_commands": {"a": {"type": "exec", "command": "curl -H 'Authorization: Bearer SeCrEt' a"}}},
        {"quick_commands": {"a": {"type": "exec", "command": "curl -s -u ada:SeCrEt a"}}},
        {"quick_commands": {"a": {"type": "exec", "command": "curl -H 'X-Api-Key: SeCrEt' a"}}},
        {"quick_commands": {"a": {"type": "exec", "command": "mysql -uroot -pSeCrEt"}}},
        {"quick_commands": {"a": {"type": "exec", "command": "sshpass -p SeCrEt true"}}},
        {"terminal": {"backend": "docker", "docker_env": {"PASSWORD": "SeCrEt"}}},
        {"telegram": {"allow_from": [1]}, "platforms": {"telegram": {"enabled": True, "token": "SeCrEt"}}},
    ],
)
def test_a_secret_in_config_yaml_is_encrypted(config):
    assert any("SeCrEt" in value for value in imported(config).secrets.values())


def test_standing_approvals_and_empty_variables_are_listed():
    draft = imported("approvals: {mode: off}\ncommand_allowlist: [recursive delete]", "EMPTY=\n")
    assert "command_allowlist" in noted(draft, "attention")
    assert "EMPTY" in noted(draft, "left out")
    assert "approvals.mode" not in noted(draft, "changed")


def test_mcp_servers_use_our_keys_where_they_fit():
    servers = {
        "docs": {"url": "https://example.com", "headers": {"Authorization": "Bearer ${DOCS}"}, "timeout": 9},
        "hidden": {"url": "${PLACE}/mcp"},
        "broken": {"url": "${UNSET}", "timeout": 9},
    }
    draft = imported({"mcp_servers": servers}, "DOCS=SeCrEt-docs\nPLACE=http://a\n")
    header = {"Authorization": {"secret": "DOCS", "prefix": "Bearer "}}
    assert draft.values["agent"]["mcp"] == {"docs": {"url": "https://example.com", "headers": header}}
    rest = draft.values["settings"]["mcp_servers"]
    assert draft.secrets[rest.pop("hidden")["url"]["secret"]] == "http://a/mcp"
    assert rest == {"docs": {"timeout": 9}}
    assert "UNSET" in noted(draft, "left out")["mcp_servers.broken"]


def test_a_container_keeps_what_a_stack_can_enforce_and_the_rest_is_listed():
    terminal = {
        "backend": "docker",
        "docker_image": "python:3.12",
        "container_memory": 0,
        "container_disk": 1024,
        "docker_network": False,
        "docker_volumes": ["/srv/a:/a:ro", "/var/run/docker.sock:/s", "/home/ada/work:/work"],
        "docker_extra_args": ["--privileged", "--shm-size", "1g", "-e", "A=SeCrEt", "--pids-limit", 64],
        "docker_forward_env": ["GIT_TOKEN", "NOWHERE"],
        "docker_run_as_host_user": True,
    }
    draft = imported(
        {"terminal": terminal}, "GIT_TOKEN=SeCrEt-git\nLD_PRELOAD=/a.so\nSUDO_PASSWORD=SeCrEt\nwhat\n"
    )
    assert {key: draft.values[key] for key in ("image", "limits", "network", "mounts", "docker", "env")} == {
        "image": "python:3.12",
        "limits": {"cpus": 1, "memory": "unlimited", "processes": "64"},
        "network": "none",
        "mounts": [{"source": "/srv/a", "target": "/a"}],
        "docker": {"extra_args": ["--shm-size=1g"]},
        "env": {"GIT_TOKEN": {"secret": "GIT_TOKEN"}},
    }
    assert draft.secrets.keys() == {"GIT_TOKEN"}
    assert {key.removeprefix("terminal.") for key in noted(draft, "left out")} == {
        *("container_disk", "docker_volumes /var/run/docker.sock", "docker_volumes /home/ada/work"),
        *("docker_extra_args --privileged", "docker_extra_args -e", "docker_forward_env NOWHERE"),
        *("docker_run_as_host_user", "LD_PRELOAD", "SUDO_PASSWORD", ".env line 4"),
    }


@pytest.mark.parametrize(("version", "backend"), [("0.19.0", "local"), ("0.23.5", "docker")])
def test_the_stack_has_the_backend_that_was_in_force(version, backend):
    draft = imported({"terminal": {"backend": "docker"}}, "TERMINAL_ENV=local", version)
    assert draft.values["backend"] == backend
    assert any("TERMINAL_ENV" in note.key + note.text for note in draft.notes)


@pytest.mark.parametrize(
    ("env", "entry", "kind"),
    [
        (
            "TELEGRAM_ALLOWED_USERS=1, 2\nTELEGRAM_HOME_CHANNEL=1",
            {"allowed_users": ["1", "2"], "home_channel": "1"},
            "",
        ),
        ("TELEGRAM_ALLOWED_USERS=1,*", {"allowed_users": ["1"]}, "changed"),
        ("GATEWAY_ALLOW_ALL_USERS=true", {"public": True}, "attention"),
        ("", None, "left out"),
    ],
)
def test_who_may_talk(env, entry, kind):
    draft = imported({}, BOT + env)
    assert draft.values.get("gateway", {}).get("telegram") == entry
    assert [note.kind for note in draft.notes if note.key == "telegram"] == [kind] * bool(kind)


def test_a_gateway_from_pairing_a_unit_or_jobs():
    paired = {"pairing/telegram-approved.json": '{"7": {}}'}
    draft = imported({}, files=paired, inherited={"TELEGRAM_BOT_TOKEN": "SeCrEt", "AWS_KEY": "not Hermes's"})
    assert (draft.values["gateway"], [*draft.secrets]) == (
        {"telegram": {"allowed_users": ["7"]}},
        [BOT.split("=")[0]],
    )
    jobs = {"cron/jobs.json": json.dumps({"jobs": [{"name": "a\x1b", "workdir": "/home/ada/a"}]})}
    draft = imported({}, files=jobs)
    assert draft.values["gateway"] == {}
    assert "the job a?" in noted(draft, "attention")
    assert "a folder of the host" in noted(draft, "attention")["cron/jobs.json"]


@pytest.mark.parametrize(
    ("version", "more", "install"),
    [
        ("0.22.2", {"is_shared": True}, {"existing": "/opt/h/bin/hermes", "version": "0.22.2"}),
        ("0.22.2", {}, {"version": "0.23.1"}),
        (None, {}, {"pypi": "0.19.0"}),
    ],
)
def test_which_hermes_is_installed(version, more, install):
    assert imported({"_config_version": 32}, version=version, **more).values["install"] == install


def test_text_stays_text_in_the_stack_file(tmp_path):
    texts = [
        "off",
        "y",
        "022",
        "0.70",
        "1e3",
        "null",
        "",
        " a",
        "a: b",
        "{{ 7 }}",
        "é\n#b",
        "2026-01-01",
        "a #b",
    ]
    settings = {
        "personalities": {text or "none": text for text in texts},
        "display": {"a": [1e-5, 0.7, 12, True]},
    }
    (path := tmp_path / "Pulumi.ada.yaml").write_text(text_of(imported(settings)))
    assert read_layers(path, tmp_path, tmp_path)[0][0].values["settings"] == settings


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 20))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("model:\n  api_key: *SeCrEt\n", "does not parse at line 2"),
        ("- a list", "does not parse"),
        ("a: !!python/object/apply:os.getpid []", "does not parse"),
        (b"a: \xe9", "not UTF-8"),
        (BOMB, "too many values"),
        ("a: &a [*a]", "too many values"),
        ("[" * 5000, "does not parse"),
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("_config_version: 99", "does not know"),
        ("terminal: {backend: dokcer}", "not known"),
        ("terminal: {backend: daytona}", "needs the secret DAYTONA_API_KEY"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(config, words):
    with pytest.raises(UsageError, match=words) as refusal:
        imported(config, version=None)
    assert "SeCrEt" not in str(refusal.value)


@pytest.mark.parametrize("version", ["0.19.0", "0.23.5"])
def test_no_webhook_stays_open_to_anyone(version):
    config = {"platforms": {"webhook": {"enabled": True, "extra": {"routes": {"a": {"secret": "${OPEN}"}}}}}}
    for secret in ("SeCrEt-hook", "INSECURE_NO_AUTH"):
        draft = imported(config, f"WEBHOOK_SECRET={secret}\nOPEN=INSECURE_NO_AUTH\n", version)
        assert "INSECURE_NO_AUTH" not in str([draft.values, draft.secrets])
        assert ("gateway" in draft.values) == (secret == "SeCrEt-hook")


def test_an_import_never_admits_more_than_before():
    assert "gateway" not in imported({"gateway": {"allow_all_users": True}}, BOT).values  # 0.19 ignores it
    narrower = imported({"telegram": {"allow_from": [1]}}, BOT + "TELEGRAM_ALLOWED_USERS=1,2")
    assert narrower.values["settings"] == {"telegram": {"allow_from": [1]}}
    closed = imported({"allow_all_users": True}, BOT + "TELEGRAM_ALLOWED_USERS=1", "0.23.5")
    assert "settings" not in closed.values


def test_a_users_own_variable_is_kept_whatever_its_prefix():
    draft = imported({}, "HERMES_MASTER_MODEL=big\nHERMES_YOLO_MODE=1\n")
    assert draft.secrets == {"HERMES_MASTER_MODEL": "big"}
    assert "HERMES_YOLO_MODE" in noted(draft, "left out")


def test_a_reason_is_a_whole_sentence():
    config = {
        "model": {"provider": "openai", "default": "m"},
        "worktree": True,
        "terminal": {"backend": "docker"},
    }
    draft = imported(config)
    assert noted(draft, "attention")["model"].endswith("because Hermes does not know `openai`.")
    assert noted(draft, "left out")["worktree"].startswith("In a stack, `settings.worktree` would run")
