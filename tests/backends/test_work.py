"""Git, packages, the browser, the desktop and the dashboard, without a host."""

import asyncio
import base64
import os
import subprocess

import pytest

from hermes_stacks.cli.denied import _line_for
from hermes_stacks.errors import InvalidStack
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.host_agent.in_hermes.patches.dashboard import Guarded
from hermes_stacks.hosts.vnc import response_to
from hermes_stacks.plan.changes import secrets_let_through
from hermes_stacks.plan.planner import make_plan, validation_warnings
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.spec.registries import hosts_of
from hermes_stacks.trees import merge
from tests.support.offline import secrets

HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKLRyjYtC0hdX9VbhaRUQ8UHSlIzPcXQwuMp/CZlgdd8"
GIT = {
    "name": 'O\'Neil "$(id)" é',
    "email": "a@example.com",
    "https": {"GitHub.com": {"secret": "GH"}},
    "ssh": {"git.example.com:2222": {"key": {"secret": "DEPLOY"}, "host_key": f"git {HOST_KEY} root@git"}},
}
SERVER = {
    "backend": "docker",
    "host": "admin@gw1",
    "install": {"pypi": "0.19.0"},
    "secrets": secrets("GH", "DEPLOY", "DASHBOARD_PASSWORD"),
}
NEWER = {"install": {"pypi": None, "existing": "/opt/hermes", "version": "0.22.2"}, "image": "desktop:1"}


def with_git(**git):
    return {"agent": {"git": merge(GIT, git)}}


@pytest.mark.parametrize(
    ("values", "key", "words"),
    [
        (with_git() | {"network": "none"}, "agent.git", "no network"),
        (with_git() | {"env": {"GIT_SSH_COMMAND": "ssh"}}, "env.GIT_SSH_COMMAND", "set by agent.git"),
        (with_git() | {"env": {"KEY": {"secret": "DEPLOY"}}}, "env.KEY", "SSH key"),
        (with_git(https={"b.org": {"secret": "LOST"}}), "agent.git.https.b.org", "needs the secret LOST"),
        (with_git(https={"https://b.org/x": {"secret": "GH"}}), "agent.git.https", "not a host name"),
        (
            with_git(ssh={"b.org": {"key": {"secret": "DEPLOY"}, "host_key": "SHA256:x"}}),
            "agent.git.ssh",
            "key",
        ),
        (with_git(ssh={"git.example.com:2222": {"host_key": HOST_KEY[:-8]}}), "agent.git.ssh", "not a whole"),
        (with_git(ssh={"git.example.com:2222": {"key": "~/.ssh/id"}}), "agent.git.ssh", "{secret: ...}"),
        ({"dashboard": True}, "dashboard", "write {}"),
        ({"install": {"version": "0.23.5"}}, "install", "pypi: null"),
        (with_git(name="A <a@b>"), "agent.git.name", "without `<`"),
        (with_git(email="nobody"), "agent.git.email", "mail address"),
        (
            merge(with_git(), {"agent": {"credential_files": {"k": {"secret": "DEPLOY"}}}}),
            "agent.git",
            "outside",
        ),
        ({"account": {"egress": {"packages": ["cargo"]}}}, "account.egress.packages", "not a known value"),
        ({"agent": {"toolsets": ["browser"]}, "network": "none"}, "agent.toolsets", "no site"),
        ({"agent": {"screen": True}, "image": "desktop:1"}, "agent.screen", "0.22"),
        ({"agent": {"screen": True}, **NEWER, "image": None}, "agent.screen", "image"),
        (
            {"agent": {"screen": True}, **NEWER, "image": None, "backend": "bubblewrap"},
            "agent.screen",
            "cannot",
        ),
        ({"dashboard": {}, "account": {"mode": "current"}}, "dashboard", "account of its own"),
        ({"dashboard": {}, "secrets": {"DASHBOARD_PASSWORD": None}}, "dashboard", "needs the secret"),
        ({"dashboard": {}, "env": {"P": {"secret": "DASHBOARD_PASSWORD"}}}, "dashboard", "commands would"),
    ],
)
def test_what_cannot_work_is_refused(load, values, key, words):
    with pytest.raises(InvalidStack) as refused:
        load(merge(SERVER, values))
    (problem,) = refused.value.problems
    assert problem.key.startswith(key)
    assert words in f"{problem.message} {problem.fix}"


@pytest.mark.parametrize(
    ("values", "is_brokered"),
    [({}, True), ({"account": {"mode": "current"}}, False), ({"docker": {"daemon": "system"}}, False)],
)
def test_the_token_is_brokered_where_it_can_be_and_the_key_never_reaches_hermes(load, values, is_brokered):
    plan = make_plan(load(SERVER | with_git() | values))
    assert ("GH" in plan.stand_ins) == is_brokered
    assert any("Commands are given these secrets" in line for line in plan.exposures) != is_brokered
    assert "DEPLOY" not in plan.secret_env.values()
    assert plan.secret_files["git-secrets"] == ["DEPLOY"]


def test_a_server_with_both_kinds_of_login_is_named_once(load):
    both = with_git(ssh={"github.com": {"key": {"secret": "DEPLOY"}, "host_key": HOST_KEY}})
    (line,) = (each for each in make_plan(load(SERVER | both)).exposures if "git logins" in each)
    assert line.count("github.com") == 1


def test_git_reads_the_variables_as_the_stack_meant_them(load, tmp_path):
    variables = load(SERVER | with_git()).plain_variables | {"GIT_TOKEN_1": "a $b`c", "PATH": os.defpath}

    def git(*words, **options):
        return subprocess.run(
            ["git", *words], env=variables, cwd=tmp_path, text=True, capture_output=True, **options
        )

    assert git("config", "user.name").stdout == f"{GIT['name']}\n"
    assert "password=a $b`c\n" in git("credential", "fill", input="url=https://github.com/a\n").stdout
    assert git("credential", "fill", input="url=https://github.com.example.com/a\n").returncode
    assert variables["GIT_KNOWN_HOST_1"] == f"[git.example.com]:2222 {HOST_KEY}"


def test_the_allowlist_has_the_servers_and_only_the_named_registries(load):
    context = load(SERVER | with_git() | {"account": {"egress": {"packages": ["PyPI"]}}})
    assert {*make_plan(context).allowed_hosts} == {"github.com", "git.example.com", *hosts_of("pypi")}
    on_bubblewrap = SERVER | {"backend": "bubblewrap", "account": {"egress": {"packages": ["apt"]}}}
    assert "cannot install" in str(*validation_warnings(load(on_bubblewrap)))


@pytest.mark.parametrize(
    ("host", "reason", "line"),
    [
        ("b.org", "not on the allowlist", 'hermes:account: {egress: {allow: ["*.a.org", b.org]}}'),
        (hosts_of("npm")[0], "not on the allowlist", "hermes:account: {egress: {packages: [npm]}}"),
        ("www.a.org", "not on the allowlist", None),
        ("b.org]},evil:[", "not on the allowlist", None),
        ("10.0.0.5", "a private network", "hermes:private_networks: [10.0.0.5]"),
        ("169.254.1.1", "a private network", None),
        ("127.0.0.1", "a port of the host", "hermes:account: {host_ports: [5432]}"),
    ],
)
def test_denied_gives_the_line_to_add(load, host, reason, line):
    stack = load(SERVER | {"account": {"egress": {"allow": ["*.a.org"]}}}).stack
    assert _line_for(stack, {"host": host, "port": 5432, "reason": reason}) == line


@pytest.mark.parametrize(
    ("values", "has_own"),
    [
        ({}, True),
        ({"settings": {"browser": {"cdp_url": "ws://b.org"}}}, False),
        ({"backend": "local"}, False),
    ],
)
def test_chromium_is_installed_unless_the_browser_is_elsewhere(load, values, has_own):
    plan = make_plan(load(SERVER | {"agent": {"toolsets": ["browser"]}} | values))
    assert any(role.name == "hermes_browser" for role in plan.roles) == has_own


@pytest.mark.parametrize(
    ("request_line", "password", "status"),
    [
        ("GET /api/sessions", "right", 200),
        ("POST /api/pairing/approve", "right", 200),
        ("GET /api/status", "", 401),
        ("GET /", "righ", 401),
        ("OPTIONS /api/config", "", 401),
        ("PUT /api/config/raw", "right", 403),
        ("POST /api/env/reveal", "right", 403),
        ("POST /api/of-a-later-hermes", "right", 403),
        ("GET /api/files/read", "right", 403),
        ("GET /api/auth/me", "right", 403),
    ],
)
def test_the_dashboard_admits_only_the_login_and_changes_no_setting(request_line, password, status):
    async def hermes(scope, _, send):
        assert b"authorization" not in dict(scope["headers"])
        await send({"type": "http.response.start", "status": 401 if "auth" in scope["path"] else 200})

    async def record(message):
        sent.append(message)

    sent, (method, path) = [], request_line.split()
    headers = [(b"authorization", b"Basic " + base64.b64encode(f"hermes:{password}".encode()))] * bool(
        password
    )
    scope = {"type": "http", "method": method, "path": path, "headers": headers}
    asyncio.run(Guarded(hermes, "right")(scope, None, record))
    assert sent[0]["status"] == status


def test_a_short_password_for_the_dashboard_is_refused():
    assert "16 characters" in str(*secret_problems({"DASHBOARD_PASSWORD": "hunter2"}))


def test_the_vnc_login_agrees_with_another_client():
    """The answer is vncdotool's."""
    assert response_to(bytes(range(16)), "nbsVT4i2").hex() == "f26d7d4073e72e39f8addee930246438"


@pytest.mark.parametrize(
    ("before", "change", "names"),
    [
        (with_git(), {"agent": None}, ["DEPLOY", "GH"]),
        (with_git(), {"agent": None, "secrets": {"GH": None, "DEPLOY": None}}, []),
        (with_git(), {"account": {"broker": False}}, []),
        ({"alerts": {"notify": [{"secret": "GH"}]}}, {"alerts": None}, ["GH"]),
        ({"env": {"A": {"secret": "GH", "for": ["a.example.com"]}}}, {"env": None}, ["GH"]),
        ({"env": {"A": {"secret": "GH"}}}, {"env": None}, []),
        ({"agent": {"credential_files": {"a": {"secret": "GH"}}}}, {"agent": None}, []),
    ],
)
def test_a_secret_that_was_kept_from_hermes_is_noticed_when_its_use_goes(load, before, change, names):
    both = SERVER | before, merge(SERVER | before, change)
    assert secrets_let_through(*(StoredPlan.of(make_plan(load(each)), each) for each in both)) == names
