"""`audit local` and `import`, with the real Hermes 0.19 on a temporary HOME."""

import json
import os
import pwd
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from hermes_stacks.host_agent.adopt import readers
from hermes_stacks.trees import MISSING, leaves, lookup, merge

pytestmark = pytest.mark.slow

BIN = Path(__file__).parents[2] / ".tools/provider-sdks/bin"
RESOLVE = """import json
from hermes_cli.env_loader import load_hermes_dotenv
load_hermes_dotenv()
from hermes_cli.config import load_config
print(json.dumps(load_config()))
"""
ENV = "DEEPSEEK_API_KEY=SeCrEt-model\nSEARCH_URL=http://127.0.0.1:1/mcp\nSEARCH_KEY=SeCrEt-search\n"
OWN = {
    "model": {"default": "some-model", "provider": "deepseek", "api_mode": "chat_completions"},
    "agent": {"max_turns": 150, "disabled_toolsets": '["browser"]'},
    "approvals": {"timeout": 90},
    "auxiliary": {"vision": {"provider": "custom", "api_key": "SeCrEt-vision", "temperature": 0.70}},
    "display": {"tool_progress": "off"},
    "timezone": "Europe/Berlin",
    "plugins": {"enabled": ["notes"]},
    "platform_toolsets": {"cli": ["file", "terminal"]},
    "mcp_servers": {
        "search": {"url": "${SEARCH_URL}", "headers": {"Authorization": "Bearer ${SEARCH_KEY}"}},
        "clock": {"command": "uvx", "args": ["clock"], "tools": {"exclude": ["alarm"]}},
    },
}


def hermes(home, *command):
    environment = {"HOME": str(home.parent), "HERMES_HOME": str(home), "PATH": "/usr/bin:/bin"}
    return subprocess.check_output([BIN / command[0], *command[1:]], env=environment, text=True)


def resolved(home):
    return json.loads(hermes(home, "python", "-c", RESOLVE))


@pytest.fixture
def home(project):
    user = Path(project.environment["HOME"])
    (user / ".local/bin").mkdir(parents=True)
    (user / ".local/bin/hermes").symlink_to(BIN / "hermes")
    (user / ".hermes").mkdir()
    return user / ".hermes"


@pytest.mark.parametrize("from_zip", [False, True])
def test_a_full_dump_resolves_as_before_apart_from_the_notes(project, home, tmp_path, from_zip):
    (home / "config.yaml").write_text(yaml.safe_dump(merge(resolved(home), OWN) | {"honcho": None}))
    (home / ".env").write_text(ENV)
    (home / "SOUL.md").write_text("You cost ${HOME} {{ 7 }}.\n")
    before = resolved(home)
    if from_zip:
        hermes(home, "hermes", "backup", "-o", tmp_path / "backup.zip")
    source = ["--zip", tmp_path / "backup.zip"] if from_zip else []
    notes = project.json("import", "ada", "--host", "local", *source)["ada"]["notes"]

    assert project.json("check", "ada")["ada"]["warnings"] == []
    assert len((project.root / "stacks/Pulumi.ada.yaml").read_text().splitlines()) < 80
    assert (project.root / "agents/ada/SOUL.md").read_text() == "You cost ${HOME} {{ 7 }}.\n"
    assert b"SeCrEt" not in project.stored() + project.transcript.encode()
    project.cli("render", "ada", "--out", tmp_path / "new")
    after = resolved(tmp_path / "new")
    paths = {path for config in (before, after) for path, _ in leaves(config)}
    differing = {".".join(path) for path in paths if lookup(before, path) != lookup(after, path)}
    assert lookup(after, ("auxiliary", "vision", "api_key")) not in (MISSING, "")
    listed = {note["key"] for note in notes if note["kind"] == "changed"}
    assert differing - listed == {"mcp_servers.clock.command"}  # the `uvx` that `up` installs
    assert listed <= differing


def test_audit_local_leaves_the_home_as_it_was(project, home):
    files = {
        "config.yaml": "terminal: {backend: modal}\nmcp_server: {}\nagent: {}\nagent: {}\n"
        "platforms: {webhook: {enabled: true, extra: {secret: '${HOOK}',"
        " routes: {a: {secret: INSECURE_NO_AUTH}}}}}\n",
        ".env": "DISCORD_BOT_TOKEN=SeCrEt-bot\r\nGATEWAY_ALLOW_ALL_USERS=true",
        "profiles/broken/config.yaml": "api_key: [SeCrEt",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())
    before = sorted(home.parent.rglob("*"))
    own, broken = project.json("audit", "local", expect=2).values()
    assert sorted(home.parent.rglob("*")) == before
    assert {name: (home / name).read_bytes().decode() for name in files} == files
    assert "SeCrEt" not in project.transcript

    assert "does not parse" in broken["error"]
    found = {check["id"]: f"{check['status']}: {check['detail']}" for check in own["checks"]}
    assert found["sandbox.home"] == "not checked: a sandbox at modal costs money, so none was made"
    assert (
        found["gateway.users"]
        == "failed: [critical] discord admits everyone; webhook has a route with INSECURE_NO_AUTH"
    )
    assert "webhook will listen on *" in found["gateway.listeners"]
    for words in ("did you mean mcp_servers", "agent twice", "takes the text ${HOOK} itself"):
        assert words in found["hermes.ignored"]


def test_a_second_import_warns_of_the_first(project, home):
    def warnings(name, env):
        (home / ".env").write_text(env)
        return str(project.json("import", name, "--host", "local")[name]["notes"])

    bot = "TELEGRAM_BOT_TOKEN=SeCrEt-bot\nTELEGRAM_ALLOWED_USERS=1\n"
    api = "API_SERVER_KEY=SeCrEt-api\n"
    assert "same bots" not in warnings("one", bot + api)
    assert "The stack one has the same bots" in warnings("two", bot)
    assert "port 8642 collides" in warnings("three", api)


def test_an_unknown_hermes_is_refused(project, home):
    (home / "config.yaml").touch()
    (python := home.parent / "python").write_text("#!/bin/sh\necho 0.31.0\n")
    (command := home.parent / ".local/bin/hermes").unlink()
    command.write_text(f"#!{python}\n")
    for program in (python, command):
        program.chmod(0o755)
    for arguments in (["audit", "local"], ["import", "ada", "--host", "local"]):
        assert "Hermes 0.31.0, which hermes-stacks does not know" in project.cli(*arguments, expect=2).stderr


def test_a_reader_needs_a_way_to_the_file():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (file := Path(folder, ".env")).touch(0o644)
        assert readers.others_who_can(readers.READ, file) == []
        Path(folder).chmod(0o711)
        assert "nobody" in readers.others_who_can(readers.READ, file)
        file.chmod(0o600)
        assert readers.others_who_can(readers.READ, file) == []
        # As `setfacl -m u:nobody:r` writes it.
        acl = [(1, 6, -1), (2, 4, pwd.getpwnam("nobody").pw_uid), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
        packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in acl)
        os.setxattr(file, "system.posix_acl_access", packed)
        assert readers.others_who_can(readers.READ, file) == ["nobody"]
        assert readers.others_who_can(readers.WRITE, file) == []
