"""A careless and a careful Hermes, both set up by hand: `audit` on each, and `import` of the first."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from tests.lab import HERMES, SANDBOX_IMAGE, sandbox_archive, start_host
from tests.support.agent import API_KEY, MODEL, start_fake_model, wait_until
from tests.support.bot import (
    TELEGRAM,
    TOKEN,
    Bot,
    add_telegram,
    last_request,
    lent_wheels,
    start_fake_telegram,
)
from tests.support.project import COMMAND, Stack, checked
from tests.support.sabotage import Sabotage

pytestmark = pytest.mark.lab

MODEL_KEY, CRM_KEY, LOGIN = "model-SeCrEt-key", "crm-SeCrEt-key", "login-SeCrEt"
CARELESS = {
    "config.yaml": {
        "model": {
            "provider": "custom",
            "default": "fake",
            "base_url": MODEL["base_url"],
            "api_key": MODEL_KEY,
        },
        "terminal": {"backend": "docker"},
        "approvals": {"mode": "off", "cron_mdoe": "deny"},
        "command_allowlist": ["recursive delete"],
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "skills": {"inline_shell": True},
        "platforms": {"telegram": TELEGRAM},
        "quick_commands": {"disk\x1b[2J": {"type": "exec", "command": "df"}},
    },
    # As an editor on Windows saves it. Hermes rewrites such a file when it starts.
    ".env": f"\ufeffTERMINAL_ENV=local\r\nexport TELEGRAM_BOT_TOKEN='{TOKEN}'\r\n"
    f"TELEGRAM_ALLOWED_USERS=1234\r\nAPI_SERVER_KEY={API_KEY}\r\nAPI_SERVER_HOST=0.0.0.0\r\nCRM_KEY={CRM_KEY}",
    "auth.json": {"version": 1, "providers": {"other": {"refresh_token": LOGIN}}},
    "SOUL.md": "You are Ada's clerk.\n",
    "memories/MEMORY.md": "Ada's cat is called Turing.",
    "skills/crm/SKILL.md": "---\nname: crm\ndescription: Looks up customers.\n---\nLook.\n",
}
CAREFUL = {
    "config.yaml": {
        "model": {
            "provider": "custom",
            "default": "fake",
            "base_url": MODEL["base_url"],
            "api_key": "${KEY}",
        },
        "terminal": {"backend": "docker", "docker_image": SANDBOX_IMAGE, "docker_volumes": ["/srv:/data:ro"]},
        "mcp_servers": {"clock": {"command": "true"}},
    },
    ".env": f"KEY={MODEL_KEY}\nTELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_ALLOWED_USERS=1234\n"
    f"API_SERVER_KEY={API_KEY}\n",
}
LEAKY = {
    "config.yaml": {
        "terminal": {
            "backend": "docker",
            "docker_image": SANDBOX_IMAGE,
            "docker_volumes": ["/home/bea:/mnt/my files:ro", "/var/run/docker.sock:/engine"],
            "docker_extra_args": ["--pid=host", "--cap-add=SYS_ADMIN"],
            "docker_forward_env": ["OPENROUTER_API_KEY"],
        }
    },
    ".env": f"OPENROUTER_API_KEY={MODEL_KEY}\n",
}
UNIT = f"""[Service]
ExecStart={HERMES} gateway run
User=admin
Environment=TELEGRAM_ALLOW_ALL_USERS=true
[Install]
WantedBy=multi-user.target
"""
SABOTAGE = [
    Sabotage(
        "gateway.alone",
        "the old gateway is enabled again",
        "systemctl enable old-bot",
        "systemctl disable old-bot",
        finding="sudo systemctl disable --now old-bot.service",
    )
]


def write_home(host, user, home, files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        host.run(f"umask 077; mkdir -p $(dirname {home}/{name}); cat > {home}/{name}", user=user, stdin=text)


def fingerprint(host, folder):
    listing = "-printf '%p %m %T@\\n' -type f -exec sha256sum {} +"
    return sorted(host.run(f"find {folder} {listing}").stdout.splitlines())


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=lent_wheels() | {"/mnt/sandbox.tar": sandbox_archive()}) as started:
        yield started


@pytest.fixture(scope="module")
def careless(host):
    """Its gateway runs, and has had a conversation."""
    start_fake_model(host)
    start_fake_telegram(host)
    add_telegram(host)
    host.run("sed -i 's|^find-links.*|& /mnt/lab/extras|' /etc/pip.conf")
    write_home(host, "admin", ".hermes", CARELESS)
    host.at_boot(f"umask 077; echo {MODEL_KEY} > /run/model-key")
    host.run(f"ln -s {HERMES} /usr/local/bin/hermes")
    host.run("cat > /etc/systemd/system/old-bot.service; systemctl enable --now old-bot", stdin=UNIT)
    host.run("hermes cron create 'every 12h' 'Water the plants' --name plants", user="admin")
    Bot(host).ask("The safe is behind the piano.")
    wait_until(host, "ss -Hltn | grep :8642")
    host.run("chmod 755 . .hermes; chmod 644 .hermes/.env", user="admin")
    host.run("install -m 644 .hermes/config.yaml .hermes/config.yaml.bak", user="admin")


def audit(host, folder, *arguments, expect):
    """Where there is no project, and no engine."""
    command = [COMMAND, "audit", host.name, "--json", *arguments]
    done = checked(subprocess.run(command, cwd=folder, capture_output=True, text=True), expect)
    assert "SeCrEt" not in done.text
    rows = json.loads(done.stdout)["stacks"]
    for row in rows:
        row["found"] = {each["id"]: each["detail"] for each in row["checks"] if each["status"] != "passed"}
    return rows


def assert_found(row, planted):
    assert {each["status"] for each in row["checks"]} == {"passed", "failed"}, row["found"]
    assert row["found"].keys() == planted.keys(), row["found"]
    for check, evidence in planted.items():
        assert all(words in row["found"][check] for words in evidence), row["found"][check]


def test_a_careful_install_gets_no_alarm_and_its_leaky_profile_does(host, tmp_path):
    host.run("useradd -mG docker bea; systemctl start docker; docker load < /mnt/sandbox.tar")
    host.run(f"mkdir -p .local/bin; ln -s {HERMES} .local/bin/hermes", user="bea")
    write_home(host, "bea", ".hermes", CAREFUL)
    write_home(host, "bea", ".hermes/profiles/leaky", LEAKY)
    host.run("chmod 755 . .hermes; install -m 644 .hermes/config.yaml .hermes/config.yaml~", user="bea")
    labels = "-l hermes-task-id=default -l hermes-profile=leaky"
    host.run(f"docker create --name kept {labels} -v /home:/all {SANDBOX_IMAGE}")
    before = fingerprint(host, "/home/bea")

    careful, leaky = audit(host, tmp_path, "--user", "bea", expect=1)
    assert (careful["status"], careful["found"]) == ("ok", {})
    assert "the MCP server clock" in careful["exposures"][0]
    assert_found(
        leaky,
        {
            "sandbox.engine": ["/engine"],
            "sandbox.home": ["/home/bea/.hermes/profiles/leaky/.env"],
            "sandbox.privileges": ["capabilities", "processes"],
            "sandbox.live": ["kept has /home mounted"],
            "sandbox.secrets": ["OPENROUTER_API_KEY"],
        },
    )
    assert fingerprint(host, "/home/bea") == before
    assert host.run("docker ps -a --format '{{.Names}}'; ls /dev/shm").stdout == "kept\n"

    host.run("systemctl stop docker.socket docker; rm -r /home/bea/.hermes/profiles")
    (blind,) = audit(host, tmp_path, "--user", "bea", expect=1)
    assert "the engine does not answer" in blind["found"]["sandbox.home"]
    as_another = subprocess.run(
        [COMMAND, "audit", f"root@{host.name}", "--home", "~bea/.hermes"], capture_output=True, text=True
    )
    assert "belongs to bea" in checked(as_another, 2).stderr


@pytest.mark.tidy
def test_each_fault_of_a_careless_install_is_found(host, careless, tmp_path):
    (row,) = audit(host, tmp_path, "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md", expect=1)
    assert_found(
        row,
        {
            "gateway.users": ["telegram admits everyone"],
            "sandbox.backend": ["on the host itself, as admin"],
            "sandbox.home": ["/home/admin/.hermes/.env", "auth.json"],
            "sandbox.privileges": ["processes"],
            "files.readers": ["every user can read /home/admin/.hermes/.env", "config.yaml.bak"],
            "gateway.listeners": ["0.0.0.0:8642"],
            "account.privileges": ["sudo"],
            "hermes.approvals": ["off", "command_allowlist"],
            "sandbox.secrets": ["CRM_KEY"],
            "hermes.overrides": ['Hermes takes "local"'],
            "agent.outside": ["inline_shell"],
            "hermes.ignored": ["did you mean cron_mode"],
        },
    )
    assert [each["severity"] for each in row["checks"][:3]] == ["critical", "critical", "high"]
    assert row["gateway_runs"]
    assert "the quick command disk?[2J" in row["exposures"][0]
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "12"
    for report in tmp_path.glob("r.*"):
        assert "telegram admits everyone" in report.read_text()
        assert "SeCrEt" not in report.read_text()


def test_the_imported_agent_remembers_and_is_proven(host, careless, project):
    imported = project.cli("import", "ada", "--host", host.name).stdout
    stop = "sudo systemctl disable --now old-bot.service"
    assert stop in imported
    assert "It admitted everyone" in imported
    stack = Stack(project, "ada")
    assert stop in stack.up(expect=1)["error"]
    host.run(f"! id {stack.account}")

    host.run(stop, user="admin")
    before = fingerprint(host, "/home/admin/.hermes")
    stack.pulumi("up", "--yes", "--skip-preview")
    assert fingerprint(host, "/home/admin/.hermes") == before
    bot = Bot(host)
    assert stack.account in bot.ask("RUN id -un")
    told = json.dumps(last_request(host)["messages"])
    for known in ("Ada's clerk", "called Turing", "behind the piano", "Looks up customers"):
        assert known in told
    assert "Water the plants" in bot.call("cronjob", action="list")
    assert LOGIN in host.run(f"cat {stack.home}/auth.json", user=stack.account).stdout
    failed = {
        id: check["detail"] for id, check in stack.verify(expect=1).items() if check["status"] != "passed"
    }
    assert list(failed) == ["files.copies", "broker.keys"]
    for detail in failed.values():
        assert "TELEGRAM_BOT_TOKEN" in detail
        assert "/home/admin/.hermes/.env" in detail  # which the careless install left open
    host.run("chmod 700 .hermes", user="admin")
    mended = stack.verify("--only", "files.copies", "--only", "broker.keys")
    assert [mended[id]["status"] for id in failed] == ["passed", "passed"]
    for sabotage in SABOTAGE:
        sabotage.assert_caught(stack, host)

    host.run("systemctl enable old-bot.service")
    assert stop in project.cli("status", "ada", expect=1).stdout
    project.cli("pause", "ada")
    assert stop in project.cli("resume", "ada", expect=1).text
    assert "paused" in project.cli("status", "ada").stdout

    stack.destroy()
    host.run(f"test -e {stack.policy}/.copied && ! test -e {stack.home}/auth.json")
    assert b"SeCrEt" not in project.stored()
    assert "SeCrEt" not in project.transcript
