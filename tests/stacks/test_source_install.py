"""Hermes by commit and its plugin, from stand-ins for upstream's two repositories.

Behind the stand-in is the real Hermes 0.19.0, whose built-in backend answers for the plugin.
"""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.lab.packages import HERMES_VENV
from tests.support import Sabotage
from tests.support.seals import by_hand
from tests.support.upstream import LATER_PLACES, Repository, hermes_repository

pytestmark = pytest.mark.lab

PACKAGES = f"{HERMES_VENV}/lib/python3.13/site-packages"
CHECKOUT = "/opt/hermes-stacks/hermes/*/hermes-agent"
SABOTAGE = [
    Sabotage(
        "hermes.plugin",
        "the plugin is gone",
        "mv $home/plugins/singularity /root/",
        undo="mv /root/singularity $home/plugins/",
        finding="singularity plugin is not installed",
    ),
    Sabotage(
        "hermes.version",
        "the commit is another release",
        f"sed -i s/0.23.2/0.22.7/ {CHECKOUT}/install-stamp.json",
        undo=f"sed -i s/0.22.7/0.23.2/ {CHECKOUT}/install-stamp.json",
        finding="is 0.22.7, should be 0.23.2",
    ),
    Sabotage(
        "hermes.code",
        "a file is edited",
        f"sed -i s/3/x/ {CHECKOUT}/news",
        undo=f"sed -i s/x/3/ {CHECKOUT}/news",
        finding="hermes-agent/news is edited",
    ),
]


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    root = tmp_path_factory.mktemp("upstream")
    repository = Repository(root / "plugins")
    plugins = {
        "singularity/plugin.yaml": "name: singularity\n",
        "singularity/__init__.py": "def register(context): pass\n",
        "unwanted/plugin.yaml": "name: unwanted\n",
    }
    pinned = repository.commit(plugins)
    repository.publish()
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer((CONTROLLER_ADDRESS, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            root=root,
            url=f"http://{CONTROLLER_ADDRESS}:{server.server_port}",
            hermes=hermes_repository(root / "hermes"),
            plugins=pinned,
        )
        server.shutdown()


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, apptainer=True) as host:
        # Where later series have these names.
        moved = "from tools.terminal_tool import cleanup_vm, get_active_env\n"
        host.run(f"cat > {PACKAGES}/tools/terminal_tool_lifecycle.py", stdin=moved)
        for module, text in LATER_PLACES.items():
            host.run(f"cat >> {PACKAGES}/hermes_cli/{module}.py", stdin=text)
        yield host


@pytest.fixture(scope="module")
def stack(shared_project, host, upstream):
    install = {
        "commit": upstream.hermes.on_a_release_branch,
        "version": "0.23.2",
        "url": f"{upstream.url}/hermes/.git",
        "plugin": {"commit": upstream.plugins, "archive": f"{upstream.root}/plugins.bundle"},
    }
    values = {"host": host.name, "backend": "singularity", "install": install}
    values |= {
        "image": {"archive": str(sandbox_archive())},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = shared_project.stack("acme", values)
    stack.up()
    return stack


@pytest.mark.tidy
def test_code_and_plugin_end_up_as_roots(stack, host):
    assert host.run(f"cat {CHECKOUT}/../installed-by").stdout == "hermes_stacks_builder\n"
    loose = "! -user root -o ! -type l '(' -perm /6022 -o ! -perm -004 ')'"
    assert host.run(f"find /opt/hermes-stacks {stack.home}/plugins {loose}").stdout == ""
    assert host.run(f"ls -A {stack.home}/plugins").stdout == "singularity\n"
    host.run("test ! -e /root/ran-hermes")
    stack.drift("--deep")


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_the_proof_catches(sabotage, stack, host):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_edited_code_is_drift_and_is_installed_again(stack, host):
    host.run(f"cd {CHECKOUT}; echo > run_agent.py; echo edited > news")
    named = stack.drift(expect=3)["drift"]["Hermes's code"]
    assert "news is edited" in named
    assert "run_agent.py is new" in named
    stack.up()  # although the code that is there lacks a name
    assert host.run(f"cat {CHECKOUT}/news; test ! -e {CHECKOUT}/run_agent.py").stdout == "3"
    assert stack.drift()["drift"] == {}


@pytest.mark.tidy
def test_a_link_in_place_of_the_plugins_is_not_followed(stack, host):
    by_hand(host, stack, f"mv {stack.home}/plugins /srv/elsewhere; touch /srv/elsewhere/singularity/precious")
    host.run(f"ln -s /srv/elsewhere {stack.home}/plugins", user=stack.account)
    stack.up()
    host.run(f"test -e /srv/elsewhere/singularity/precious -a ! -L {stack.home}/plugins")


@pytest.mark.tidy
def test_a_plugin_that_the_user_put_there_is_moved_aside(stack, host):
    host.run(f"cd {stack.home}/plugins/singularity; rm .hermes-stacks; touch precious")
    stack.up()
    host.run(f"test -e {stack.home}/plugins-singularity.before-*/precious")


def test_a_hermes_that_lacks_a_name_is_refused_before_the_switch(stack, host, upstream):
    pinned = stack.file.read_text()
    state = f"cd {stack.policy}; ls generations; cat enter.json proven; stat -c %y {stack.home}/config.yaml"
    # The claim is renewed first, since it is what asks for the version.
    files = f"find {stack.policy} {stack.home} -type f ! -name '.*' ! -name claim.json"
    # Any reader of a database makes or deletes these two.
    files += " ! -name '*-shm' ! '(' -name '*-wal' -empty ')'"
    everything = f"{files} -printf '%p %C@\\n' | sort"
    before = host.run(state).stdout, host.run(everything).stdout
    host.run(
        f"mkdir /opt/copy; cd /opt/copy; cp -r {PACKAGES}/tools {CHECKOUT}/install-stamp.json .; "
        "sed -i s/read_file_tool/renamed/ tools/file_tools.py; "
        f"sed '/manifest/d; s|CHECKOUT|/opt/copy|' {CHECKOUT}/launcher > hermes; chmod 755 hermes"
    )
    stack.change(install={"commit": None, "url": None, "existing": "/opt/copy/hermes"})
    assert "needs: tools.file_tools:read_file_tool Upgrade" in " ".join(stack.up(expect=1)["error"].split())
    host.run(f"cd /opt/copy/tools; cp {PACKAGES}/tools/file_tools.py .")
    host.run("cd /opt/copy/tools; sed -i s/text_to_speech_tool/say/ tts_tool.py")
    assert "needs: tools.tts_tool:text_to_speech_tool" in " ".join(stack.up(expect=1)["error"].split())
    assert host.run(everything).stdout == before[1]

    stack.file.write_text(pinned)
    stack.change(install={"commit": upstream.hermes.without_the_agent, "version": "0.31.0", "untested": True})
    assert "needs: run_agent:AIAgent Upgrade" in " ".join(stack.up(expect=1)["error"].split())
    assert host.run(state).stdout == before[0]


def test_your_own_account_installs_an_untested_series_from_a_bundle(project, host, upstream):
    install = {"commit": "a" * 40, "version": "0.23.2", "archive": f"{upstream.root}/hermes.bundle"}
    stack = project.stack("own", {"host": {"address": host.name, "sudo": False}, "backend": "local"})
    stack.change(install=install)
    assert f"does not have the commit {'a' * 40}" in stack.up(expect=1)["error"]
    untested = {"commit": upstream.hermes.on_a_tag_alone, "version": "0.30.0", "untested": True}
    stack.change(install=untested | {"branch": "v0.30.0"})
    assert "has not been tested with Hermes 0.30" in " ".join(stack.up()["exposures"])
    assert "/.local/bin" not in host.run("cat .bashrc", user="admin").stdout


def test_a_baseline_without_user_namespaces_is_named(project, host):
    # The kernel is the machine's. So a filter denies them to new logins, and a file shows the switch as 0.
    host.run(
        "echo 0 > /run/zero; mount --bind /run/zero /proc/sys/user/max_user_namespaces; "
        "mkdir -p /run/systemd/system/ssh.service.d; cd $_; "
        "printf '[Service]\\nRestrictNamespaces=~user\\n' > lab.conf; "
        "systemctl daemon-reload; systemctl restart ssh"
    )
    error = project.stack("hardened", {"host": host.name, "backend": "bubblewrap"}).up(expect=1)["error"]
    assert "user.max_user_namespaces is 0" in error
    assert "`hermes:user_namespaces: host`" in error
    assert host.run("cat /run/zero").stdout == "0\n"
