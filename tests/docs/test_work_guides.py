"""The guides to a coding agent and to a browser, with their commands as written, and the dashboard."""

import json
import re
import shlex

import httpx
import pytest
import yaml

from tests.docs.guides import blocks, put_on_path, run_section
from tests.lab import sandbox_archive, start_host
from tests.lab.browser import lent_browser
from tests.lab.sandbox import shipped_archive
from tests.support import Sabotage, Stack, lab_values, work
from tests.support.agent import MODEL, start_fake_model
from tests.support.bot import TELEGRAM, TOKEN, Bot, add_telegram, lent_wheels, start_fake_telegram
from tests.support.sabotage import policy_edit

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

DOMAIN, CHAT = "scout.example.test", "chat.example.test"
_DASHBOARD = "/run/hermes-stacks.dashboard.scout.socket"
_WEB_FILES = "/usr/local/lib/lab-hermes/lib/python3*/site-packages/hermes_cli/web_dist"
OF_GIT = [
    Sabotage(
        "git.commits",
        "commands have another author",
        **policy_edit("docker", "p['variables']['GIT_AUTHOR_NAME']='Eve'"),
        finding="another author",
    ),
    Sabotage(
        "git.logins",
        "the ssh-agent is down",
        "systemctl stop hermes-stacks.git.shop",
        "systemctl start hermes-stacks.git.shop",
        finding="do not reach the ssh-agent",
    ),
    Sabotage(
        "git.keys",
        "an ordinary ssh-agent has the key",
        "systemctl stop hermes-stacks.git.shop; s=$data/tmp/git/agent; rm $s;"
        "systemd-run --unit=plain --uid=$account ssh-agent -D -a $s; until [ -S $s ]; do sleep 0.1; done;"
        "ssh-keygen -qN '' -f /root/key; SSH_AUTH_SOCK=$s ssh-add /root/key",
        "systemctl stop plain; systemctl start hermes-stacks.git.shop",
        finding="signs for a command",
    ),
]
OF_THE_BROWSER = [
    Sabotage(
        "browser.works",
        "it is not told of the proxy",
        **policy_edit("browser", "p['proxy']=''"),
        finding="does not use the proxy",
    ),
    Sabotage(
        "browser.sandbox",
        "it shares the host's network",
        **policy_edit("browser", "del p['filter']"),
        finding="reaches the host at 127.0.0.1",
    ),
    Sabotage(
        "dashboard.login",
        "its socket is open to all",
        f"chmod 666 {_DASHBOARD}",
        f"chmod 660 {_DASHBOARD}",
        finding="another user reaches it",
    ),
    Sabotage(
        "dashboard.files",
        "the page is gone",
        f"cd {_WEB_FILES}; mv index.html gone",
        f"cd {_WEB_FILES}; mv gone index.html",
        finding="index.html is missing",
    ),
]
SABOTAGE = [*OF_GIT, *OF_THE_BROWSER]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=lent_wheels() | lent_browser()) as started:
        add_telegram(started)
        start_fake_model(started)
        yield started


@pytest.fixture(scope="module")
def far(host):
    with start_host(prepared=True, lend=lent_browser()) as far:
        start_fake_telegram(far)
        work.start_sites(far, host)
        work.offer_chromium(host)
        host.run(f"echo {work.ADDRESS} {CHAT} >> /etc/hosts; echo 127.0.0.1 {DOMAIN} >> /etc/hosts")
        yield far


@pytest.fixture
def bot(far):
    return Bot(far)


def described(project, host, page, name, image, **replacing):
    """Follows a guide's first section, and then changes what the lab lacks."""
    put_on_path(project)
    project.environment |= {"TELEGRAM_BOT_TOKEN": TOKEN, "OPENROUTER_API_KEY": "model-SeCrEt"}
    run_section(project, page, "Describe it")
    stack, (text,) = Stack(project, name), blocks(page, "Describe it", "yaml")
    for old, new in replacing.items():
        text = text.replace(old, new)
    (project.root / "stacks/presets/base.yaml").write_text("config: {hermes:backend: docker}")
    stack.change(image=None, model=None, budget=None)
    stack.change(
        **{key.removeprefix("hermes:"): value for key, value in yaml.safe_load(text).items()},
        host=host.name,
        install=lab_values(host)["install"],
        image={"archive": str(image)},
        limits="unlimited",
        model=MODEL | {"api_key": {"secret": "OPENROUTER_API_KEY"}},
        settings={"platforms": {"telegram": json.loads(json.dumps(TELEGRAM).replace("127.0.0.1", CHAT))}},
    )
    stack.change(
        account={"egress": {"allow": [*stack_values(stack)["account"]["egress"].get("allow", ()), CHAT]}}
    )
    return stack


def stack_values(stack):
    return {
        key.removeprefix("hermes:"): value
        for key, value in yaml.safe_load(stack.file.read_text())["config"].items()
    }


@pytest.fixture(scope="module")
def shop(shared_project, host, far):
    stack = described(
        shared_project, host, "coding", "shop", shipped_archive("sandbox"), **{"github.com": work.GIT}
    )
    ssh = work.git_values(far)["ssh"]
    stack.change(agent={"git": {"https": {"github.com": None}, "ssh": ssh}})
    stack.set_secret("DEPLOY", far.deploy_key.replace("\n", "\r\n"))
    shared_project.environment["GIT_TOKEN"] = work.TOKEN
    assert re.search(r"All \d+ checks passed", run_section(stack.project, "coding", "Bring it up"))
    return stack


@pytest.mark.tidy
def test_the_coding_agent_pushes(shop, far, bot):
    work.assert_git_works(lambda command: bot.ask(f"RUN {command}"), far, author="Shop agent")
    assert "SeCrEt" not in bot.ask("RUN env; cat /proc/*/environ; ls -R /run/hermes-stacks-git")


@pytest.mark.tidy
def test_it_installs_from_the_registries(shop, bot):
    sources = f"'deb [trusted=yes] http://{work.APT}/debian ./'"
    apt = "apt-get -o Dir::Etc::SourceList=/tmp/lab.list -qqy"
    answer = bot.ask(
        f"RUN (pip install labpkg && npm install --no-audit labpkg && echo {sources} > /tmp/lab.list && "
        f"{apt} update && {apt} install labpkg) > log 2>&1 || cat log; "
        "python3 -m labpkg; node node_modules/labpkg; labpkg"
    )
    assert "pip 42nnpm 42napt 42" in answer


@pytest.mark.tidy
def test_a_refused_host_is_named_and_its_line_allows_it(shop, bot):
    assert f"{work.UNLISTED} (port 443) is not on the allowlist" in bot.ask(
        f"RUN curl -sS https://{work.UNLISTED}"
    )
    said = run_section(shop.project, "coding", "When a host is refused")
    (line,) = re.findall(f"(?m)^  (.*# for {work.UNLISTED})$", said)
    assert yaml.safe_load(line) == {"hermes:account": {"egress": {"allow": [CHAT, work.UNLISTED]}}}


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", OF_GIT, ids=str)
def test_sabotage_of_git_is_caught(shop, host, sabotage):
    sabotage.assert_caught(shop, host)


def test_a_refused_token_and_a_wrong_host_key_fail_up_and_the_old_agent_goes_on(shop, host, bot):
    gateway = f"systemctl show --property=MainPID hermes-stacks-{shop.name}"
    before = host.run(gateway).stdout
    shop.set_secret("GIT_TOKEN", "glpat-revoked-SeCrEt")
    shop.change(agent={"git": {"ssh": {work.GIT: {"host_key": host.host_key}}}})
    error = shop.up(expect=1)["error"]
    assert f"{work.GIT} refuses the token GIT_TOKEN" in error
    assert f"the host key of {work.GIT} is not the one in `host_key`" in error
    assert host.run(gateway).stdout == before
    urls = f"https://{work.GIT}/acme/shop.git", f"git@{work.GIT}:acme/shop.git"
    assert "both-42" in bot.ask(
        "RUN git ls-remote {} && git ls-remote {} && echo both-$((6*7))".format(*urls)
    )

    shop.change(agent={"git": {"https": None}})
    assert "hermes-stacks secret remove shop GIT_TOKEN" in shop.up(expect=1)["error"]
    assert host.run(gateway).stdout == before

    shop.destroy()
    host.run(
        f"! pgrep -u {shop.account} ssh-agent && ! ls {shop.policy}/git-secrets /run/hermes-stacks.denied.*"
    )


@pytest.fixture(scope="module")
def scout(shared_project, host, far):
    stack = described(
        shared_project, host, "browser", "scout", sandbox_archive(), **{"example.com,": f"{work.SHOP},"}
    )
    stack.change(dashboard={"domain": DOMAIN})
    assert re.search(r"All \d+ checks passed", run_section(stack.project, "browser", "Bring it up"))
    return stack


@pytest.mark.tidy
def test_the_research_agent_browses(scout, host, bot):
    work.assert_browser_works(bot, host)
    (refused,) = work.play(bot.ask, host, ("browser_navigate", {"url": f"https://{work.UNLISTED}/"}))
    assert "ERR_TUNNEL_CONNECTION_FAILED" in refused
    assert f"{work.UNLISTED} (port 443) is not on the allowlist" in refused
    assert "google" not in scout.project.cli("denied", "scout").stdout


@pytest.mark.tidy
def test_the_dashboard_in_chromium(scout, host, bot):
    def browse(*words, check=True):
        # The driver's socket would be in a folder that comes and goes with admin's logins.
        variables = "env -u XDG_RUNTIME_DIR AGENT_BROWSER_EXECUTABLE_PATH=/usr/lib/chromium/chromium "
        variables += "AGENT_BROWSER_ARGS=--ignore-certificate-errors,--no-sandbox"
        command = f"{variables} /opt/hermes-stacks/browser/*/agent-browser {shlex.join(words)}"
        return host.run(f"{command} 2>&1 </dev/null", user="admin", check=check).stdout

    work.play(bot.ask, host, ("terminal", {"command": "true"}))  # so that there is a conversation to show
    password = scout.project.cli("secret", "get", "scout", "DASHBOARD_PASSWORD").stdout.strip()
    assert "ERR_INVALID_AUTH_CREDENTIALS" in browse("open", f"https://{DOMAIN}/sessions", check=False)
    browse("open", f"https://hermes:{password}@{DOMAIN}/favicon.ico")
    browse("open", f"https://{DOMAIN}/sessions")
    browse("wait", "--text", "History")
    browse("find", "text", "History", "click")
    browse("wait", "--text", "PLAY ")
    browse("open", f"https://{DOMAIN}/config")
    browse("wait", "--fn", "/SAVE/i.test(document.body.innerText)")
    browse("find", "role", "button", "click", "--name", "Save")
    browse("wait", "--fn", "/cannot change that. Change it in the stack file/i.test(document.body.innerText)")
    browse("close")

    with work.serving(scout, "dashboard") as said:
        url = re.search(r"http://\S+", said)[0]
        assert httpx.get(f"{url}api/status", trust_env=False).status_code == 401
        assert httpx.get(f"{url}api/status", auth=("hermes", password), trust_env=False).json()[
            "gateway_running"
        ]
    assert "has no login" in scout.project.cli("hermes", "scout", "--", "dashboard", expect=1).text


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", OF_THE_BROWSER, ids=str)
def test_sabotage_of_the_browser_and_the_dashboard_is_caught(scout, host, sabotage):
    sabotage.assert_caught(scout, host)


@pytest.mark.tidy
def test_status_reports_a_browser_that_cannot_run(scout, host):
    driver = json.loads(host.run(f"cat {scout.policy}/browser.json").stdout)["driver"]
    host.run(f"chmod a-x /usr/lib/chromium/chromium {driver}")
    try:
        said = scout.project.cli("status", scout.name, expect=1).text
    finally:
        host.run(f"chmod a+x /usr/lib/chromium/chromium {driver}")
    assert "Chromium is missing" in said
    assert "the browser's driver is missing" in said


def test_a_pause_closes_the_dashboard_and_destroy_removes_it(scout, host):
    scout.project.cli("pause", "scout")
    host.run(f"! test -e {_DASHBOARD} && ! pgrep -f 'hermes [d]ashboard'")
    scout.project.cli("resume", "scout")
    assert scout.status()["status"] == "ok"
    host.run(f"test -S {_DASHBOARD}")
    scout.destroy()
    host.run(f"! test -e {_DASHBOARD} && ! systemctl cat 'hermes-stacks.dashboard.scout.service'")
