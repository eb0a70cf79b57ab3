"""`agent`, the platforms, providers and `settings`, as they are read and planned."""

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.planner import make_plan, validation_warnings
from hermes_stacks.project.loading import with_digests
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.trees import merge
from tests.support.offline import secrets

SERVER = {"schema": 2, "backend": "docker", "host": "gw1", "install": {"pypi": "0.19.0"}}
BOT = {"gateway": {"telegram": {"public": True}}, "secrets": secrets("TELEGRAM_BOT_TOKEN")}
SKILL = "---\nname: crm\ndescription: d\nrequired_environment_variables: [KEY]\n---\n"


@pytest.fixture(autouse=True)
def files(tmp_path):
    contents = {
        "SOUL.md": b"Be kind.\n",
        "windows.md": b"\xef\xbb\xbfBe kind.\r\n",
        "utf16.md": "Be kind.".encode("utf-16"),
        "empty.md": b"\n",
        "crm/SKILL.md": SKILL.encode(),
        "twin/SKILL.md": SKILL.encode(),
        "headless/SKILL.md": b"# CRM\n",
        "other/SKILL.md": SKILL.replace("crm", "other").encode(),
        "large/SKILL.md": SKILL.encode(),
        **{f"large/{name}.bin": bytes(2**20) for name in "ab"},
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)


def job(**values):
    return BOT | {"agent": {"jobs": {"a": {"schedule": "every 1h", "prompt": "p"} | values}}}


def model(provider):
    return {"model": {"provider": provider, "name": "m"}}


@pytest.mark.parametrize(
    ("values", "key", "words"),
    [
        ({"agent": {"soul": "gone.md"}}, "agent.soul", "cannot be read"),
        ({"agent": {"soul": "utf16.md"}}, "agent.soul", "save it as UTF-8"),
        ({"agent": {"soul": "empty.md"}}, "agent.soul", "is empty"),
        ({"agent": {"skills": ["SOUL.md"]}}, "agent.skills[0]", "not a folder with a SKILL.md"),
        ({"agent": {"skills": ["headless"]}}, "agent.skills[0]", "`description:`"),
        ({"agent": {"skills": ["crm", "twin"]}}, "agent.skills[1]", "same `name` as crm"),
        ({"agent": {"skills": ["large"]}}, "agent.skills[0]", "2 MiB"),
        ({"agent": {"toolsets": ["termnal"]}}, "agent.toolsets", "did you mean `terminal`"),
        ({"agent": {"toolsets": ["computer_use"]}}, "agent.toolsets", "outside the sandbox"),
        ({"agent": {"own_jobs": "all"}}, "agent.own_jobs", "write `none`"),
        ({"agent": {"own_jobs": {"shortest": "10s"}}}, "agent.own_jobs.shortest", "between 1m and 24h"),
        ({"settings": {"agent": {"max_turns": "unlimited"}}}, "settings.agent.max_turns", "without end"),
        ({"settings": {"agent": {"max_turns": "9" * 5000}}}, "settings.agent.max_turns", "without end"),
        (
            {"settings": {"tts": {"providers": {"a": {"command": "a"}}}}},
            "settings.tts.providers.a.command",
            "outside",
        ),
        (
            {"agent": {"mcp": {"a": {"command": "a", "mounts": [{"source": "/var/lib", "target": "/a"}]}}}},
            "agent.mcp.a.mounts[0].source",
            "the Hermes home",
        ),
        ({"agent": {"timezone": "Europe/Berln"}}, "agent.timezone", "did you mean `Europe/Berlin`"),
        ({"agent": {"mcp": {"a": {"command": "npx -y a"}}}}, "agent.mcp.a.command", "`args`"),
        ({"agent": {"mcp": {"a": {"command": "a", "url": "http://a"}}}}, "agent.mcp.a", "one kind"),
        (
            {"agent": {"mcp": {"a": {"command": "a", "env": {"K": {"secret": "K"}}}}}},
            "agent.mcp.a.env.K",
            "set",
        ),
        (
            {"agent": {"mcp": {"a": {"url": "http://a", "headers": {"Authorization": "Bearer ${T}"}}}}},
            "agent.mcp.a.headers.Authorization",
            '{secret: T, prefix: "Bearer "}',
        ),
        (
            {"settings": {"mcp_servers": {"a": {"headers": {"Authorization": "Bearer ${T}"}}}}},
            "settings.mcp_servers.a.headers.Authorization",
            '{secret: T, prefix: "Bearer "}',
        ),
        (
            {"agent": {"credential_files": {"auth.json": {"secret": "A"}}}, "secrets": secrets("A")},
            "agent.credential_files.auth.json",
            "needs for itself",
        ),
        (
            {"settings": {"terminal": {"credential_files": ["a"]}}},
            "settings.terminal.credential_files",
            "`agent.credential_files`",
        ),
        *(
            (job(schedule=each), "agent.jobs.a.schedule", "every 30m")
            for each in ("30m", "0 25 * * *", "* * *")
        ),
        (job(deliver="telegram"), "agent.jobs.a.deliver", "home_channel"),
        (job(deliver="slack:1"), "agent.jobs.a.deliver", "has no `slack`"),
        ({"agent": {"mcp": {"a": {"command": "./a.py"}}}}, "agent.mcp.a.command", "absolute path"),
        (job(prompt=" "), "agent.jobs.a.prompt", "not a prompt"),
        (job(prompt=None), "agent.jobs.a", "nothing to do"),
        ({"agent": job()["agent"]}, "agent.jobs", "only a gateway"),
        ({"install": {"pypi": "0.19.0", "extras": ["youtub"]}}, "install.extras", "did you mean `youtube`"),
        ({"gateway": {"webhook": {}}}, "gateway.webhook", "WEBHOOK_SECRET"),
        ({"gateway": {"api": {"domain": "a.b {"}}}, "gateway.api.domain", "not a domain"),
        ({"gateway": {"api": {"port": 70000}}}, "gateway.api.port", "`auto`"),
    ],
)
def test_refusals(load, values, key, words):
    with pytest.raises(InvalidStack) as refused:
        load(SERVER | values)
    assert [problem.key for problem in refused.value.problems] == [key]
    assert words in str(refused.value)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (model("openruoter"), "did you mean `openrouter`"),
        (model("deepseek"), "DEEPSEEK_API_KEY"),
        ({"gateway": {}, "secrets": secrets("MATRIX_PASSWORD")}, "would turn matrix on"),
        ({"gateway": {}, "backend": "local", "env": {"NTFY_TOPIC": "a"}}, "would turn ntfy on"),
        ({"gateway": {}, "settings": {"platforms": {"webhook": {"enabled": True}}}}, "turn webhook on"),
    ],
)
@pytest.mark.parametrize("schema", [1, 2])
def test_what_would_not_work_is_refused_in_every_schema(load, values, words, schema):
    with pytest.raises(InvalidStack, match=words):
        load(SERVER | values | {"schema": schema})


@pytest.mark.parametrize(
    "values",
    [
        model("glm") | {"secrets": secrets("ZAI_API_KEY")},
        model("nous"),
        model("mine") | {"settings": {"providers": {"mine": {"base_url": "http://a"}}}},
        {"settings": {"terminal": {"backend": "docker", "shell_init_files": ["~/.profile"]}}},
        {"settings": {"HERMES_MAX_ITERATIONS": 9}, "secrets": secrets("HERMES_LANGFUSE_SECRET_KEY")},
        job(schedule="0 8,20 1-15 */2 Mon-Fri"),
    ],
)
def test_accepted_without_a_doubt(load, values):
    assert validation_warnings(load(SERVER | values)) == []


def test_doubts(load):
    values = {"settings": {"mcp_server": {"a": 1}}, "agent": {"skills": ["crm"]}}
    said = "\n".join(map(str, validation_warnings(load(SERVER | values))))
    assert "did you mean `mcp_servers`" in said
    assert "add `KEY: {secret: KEY}` to `env`" in said


def patch_policy(context):
    return make_plan(context).policy_files["enter.json"]["data"]["mends"]


@pytest.mark.parametrize(
    ("values", "most", "shortest"),
    [
        ({"schema": 1}, 20, 900),
        (BOT, 0, 900),
        ({"agent": {"own_jobs": "none"}}, 0, 900),
        (BOT | {"agent": {"own_jobs": {"shortest": "1h"}}}, 20, 3600),
    ],
)
def test_the_limits_on_the_agents_own_jobs(load, values, most, shortest):
    assert patch_policy(load(SERVER | values))["own_jobs"] == {"most": most, "shortest": shortest}


def test_settings_can_ask_for_a_safe_toolset_only(load):
    context = load(SERVER | {"settings": {"platform_toolsets": {"cli": ["video", "kanban", "computer_use"]}}})
    policy = patch_policy(context)
    assert {"video_analyze", "terminal"} <= set(policy["tools"]["names"])
    assert (policy["tools"]["toolsets"], policy["no_kanban"]) == ([], True)
    assert ["is not offered" in str(doubt) for doubt in validation_warnings(context)] == [True, True]
    assert "video_analyze" not in patch_policy(load(SERVER))["tools"]["names"]


def test_settings_cannot_put_browser_exec_in_the_browsers_place(load):
    values = {"install": {"version": "0.23.5"}, "settings": {"browser": {"backend": "browser-use"}}}
    assert [doubt.key for doubt in validation_warnings(load(SERVER | values))] == ["settings.browser.backend"]
    assert make_plan(load(SERVER | values)).config["browser"] == {"backend": "off"}


def test_a_newer_hermes_gets_a_limit_for_each_turn(load):
    config = make_plan(load(SERVER | {"install": {"version": "0.23.5"}})).config
    assert (config["agent"]["max_turns"], config["delegation"]["max_iterations"]) == (90, 50)


def test_settings_have_types_and_other_values_stay_text(load):
    typed = 'a: 0.70, b: "0.70", c: TRUE, d: 022, e: 1e-3, f: 1.5.0'
    text = "config:\n  hermes:backend: docker\n  hermes:env: {V: 0.70}\n"
    stack = load(f"{text}  hermes:settings: {{web: {{{typed}}}}}\n").stack
    assert stack.settings["web"] == {"a": 0.7, "b": "0.70", "c": True, "d": "022", "e": 0.001, "f": "1.5.0"}
    assert stack.env == {"V": "0.70"}


def test_a_file_from_windows_and_a_finders_litter_change_nothing(load, tmp_path):
    clean = with_digests(load(SERVER | {"agent": {"soul": "SOUL.md", "skills": ["crm"]}}))
    (tmp_path / "crm/.DS_Store").write_bytes(b"\0")
    saved = with_digests(load(SERVER | {"agent": {"soul": "windows.md", "skills": ["crm/"]}}))
    assert (saved.files, saved.digests) == (clean.files, clean.digests)


def test_a_preset_shares_its_skills(load, presets):
    presets(agency={"agent": {"skills": ["crm"]}})
    context = load(SERVER | {"extends": ["agency"], "agent": {"skills": ["other"]}})
    assert [file.path.split("/")[2] for file in context.files] == ["crm", "other"]


@pytest.mark.parametrize(
    ("values", "extras", "packages"),
    [
        ({"gateway": {"api": {}}, "secrets": secrets("API_SERVER_KEY")}, ["sms"], []),
        (BOT, [], ["python-telegram-bot[webhooks]==22.6"]),
        (BOT | {"install": {"version": "0.23.5", "extras": ["youtube"]}}, ["messaging", "youtube"], []),
        ({"settings": {"fallback_providers": [{"provider": "claude"}]}}, ["anthropic"], []),
        ({"agent": {"toolsets": ["tts"]}, "secrets": secrets("EXA_API_KEY")}, ["edge-tts", "exa"], []),
    ],
)
def test_only_the_libraries_that_are_needed(load, values, extras, packages):
    (found,) = (
        role.variables for role in make_plan(load(SERVER | values)).roles if "extras" in role.variables
    )
    assert (found["extras"], found.get("packages", [])) == (extras, packages)


def test_a_credential_file_is_not_in_the_env_file_and_a_servers_host_is_allowed(load):
    agent = {
        "credential_files": {"a.json": {"secret": "A"}},
        "mcp": {"docs": {"url": "https://mcp.example.com"}},
    }
    plan = make_plan(load(SERVER | {"agent": agent, "secrets": secrets("A"), "account": {"egress": {}}}))
    assert plan.secret_env == {}
    assert plan.allowed_hosts == ["mcp.example.com"]


NEWER = {"install": {"version": "0.23.5"}}
ROUTED = {"secrets": secrets("OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY", "MINE")}


def routed(provider, **more):
    return ROUTED | {"model": {"provider": provider, "name": "m", **more}}


def platform(name, entry):
    return {"gateway": {name: entry}, "secrets": secrets(*NEEDS[name].secrets.split())}


@pytest.mark.parametrize(
    ("values", "key"),
    [
        *(
            (routed(name, base_url="https://llm.test/v1"), "model.base_url")
            for name in ("openrouter", "anthropic", "claude")
        ),
        *(
            (routed(name, api_key={"secret": "MINE"}), "model.api_key")
            for name in ("openrouter", "anthropic", "deepseek")
        ),
        *(
            (job(schedule=f"0 8 {days} *"), "agent.jobs.a.schedule")
            for days in ("31 2", "30,31 feb", "31 4,6,9,11", "31 4-6/2")
        ),
        (BOT | {"workspace": "/srv/o'brien"}, "workspace.path"),
        (BOT | {"mounts": [{"source": "/srv/o'brien", "target": "/a"}]}, "mounts[0].source"),
        (job() | {"gateway": {"telgram": {}}}, "gateway.telgram"),
        ({"settings": {"checkpoints": {"enabled": True}}}, "settings.checkpoints.enabled"),
        ({"settings": {"checkpoints": True}}, "settings.checkpoints"),
    ],
)
def test_what_cannot_work_gets_one_error(load, values, key):
    with pytest.raises(InvalidStack) as refused:
        load(SERVER | values)
    assert [problem.key for problem in refused.value.problems] == [key]


@pytest.mark.parametrize(
    "values",
    [
        routed("openrouter", base_url="https://openrouter.ai/api/v1"),
        routed("openrouter", api_key={"secret": "OPENROUTER_API_KEY"}),
        routed("openrouter", base_url="https://llm.test/v1") | NEWER,
        routed("anthropic", base_url="https://llm.test/anthropic"),
        routed("deepseek", base_url="https://llm.test/v1"),
        *(
            job(schedule=f"0 8 {days}")
            for days in ("29 2 *", "31 2,3 *", "31 nov-feb *", "31 2 mon", "31 2/1 *")
        ),
        {"workspace": "/srv/o'brien"},
        {"agent": {"toolsets": ["browser"]}, "settings": {"browser": {"cdp_url": "ws://a.test"}}},
    ],
)
def test_what_can_work_gets_no_word(load, values):
    assert validation_warnings(load(SERVER | values)) == []


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"settings": {"memory": {"provider": "honcho"}}}, "settings.memory.provider"),
        ({"install": {"extras": ["mem0"]}}, "install.extras"),
        (model("github-copilot"), "model.provider"),
        ({"agent": {"toolsets": ["spotify"]}}, "agent.toolsets"),
        (platform("homeassistant", {}), "gateway.homeassistant"),
        (platform("yuanbao", {"public": True}), "gateway.yuanbao"),
        (platform("matrix", {"public": True}), "gateway.matrix"),
    ],
)
def test_what_hermes_lost_is_refused_from_that_version(load, values, key):
    assert load(merge(SERVER, values)).hermes.version == "0.19.0"
    with pytest.raises(InvalidStack, match=r"Hermes 0\.23") as refused:
        load(merge(SERVER | NEWER, values))
    assert [problem.key for problem in refused.value.problems] == [key]


def test_a_toolset_says_what_it_needs(load):
    assert "agent-browser and Chromium" in str(
        *validation_warnings(load(SERVER | {"backend": "local", "agent": {"toolsets": ["browser"]}}))
    )


@pytest.mark.parametrize(
    ("folder", "warnings"),
    [
        ("$HERMES_HOME/skills/productivity/other", 1),
        ("${HERMES_HOME:-$HOME/.hermes}/skills/a/b/other", 1),
        ("~/.hermes/skills/other", 1),
        ("$HERMES_HOME/skills/hermes-stacks/other", 0),
        ("$HERMES_HOME/skills/productivity/bundled", 0),
    ],
)
def test_a_skill_that_looks_for_itself_elsewhere_is_told_its_place(load, tmp_path, folder, warnings):
    (tmp_path / "other/notes.md").write_text(f"Run {folder}/scripts/x.py, then {folder}/scripts/y.py.")
    found = validation_warnings(load(SERVER | {"agent": {"skills": ["other"]}, "env": {"KEY": "k"}}))
    assert ["is in skills/hermes-stacks/other" in doubt.message for doubt in found] == [True] * warnings
