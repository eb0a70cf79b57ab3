"""Hermes by commit and its plugin, from stand-ins for upstream's two repositories.

The stand-in has the installer's options and the layout that it leaves. Behind its launcher is the real
Hermes 0.19.0, whose built-in backend answers for the plugin.
"""

import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.lab.packages import HERMES_VENV
from tests.support import Sabotage

pytestmark = pytest.mark.lab

INSTALLER = r"""set -eu
while [ $# -gt 0 ]; do
    case $1 in
        --commit) commit=$2; shift ;;
        --branch) branch=$2; shift ;;
        --dir) dir=$2; shift ;;
        --hermes-home) home=$2; shift ;;
        --non-interactive) unattended=yes ;;
        --skip-browser) ;;
        *) echo "unknown option: $1" >&2; exit 1 ;;
    esac
    shift
done
: "$unattended"
git clone -q --branch "$branch" "$HERMES_REPO_URL" "$dir"
git -C "$dir" checkout -q "$commit"
packages=$home/installs/key/environments/1/venv
mkdir -p "$packages" "$dir/.hermes/bin" "$home/tools"
printf '{"packages": {"venv": {"environment": "%s"}}}' "$packages" > "$home/installs/key/facts.json"
id -un > "$home/installed-by"
echo 'PATH=$PATH:~/.local/bin' >> ~/.bashrc
sed "s|CHECKOUT|$dir|" "$dir/launcher" > "$dir/.hermes/bin/hermes"
chmod 4777 "$dir/.hermes/bin/hermes"
chmod 700 "$home"
"""
LAUNCHER = f"""#!/bin/sh
[ "$(id -u)" != 0 ] || {{ touch /root/ran-hermes; exit 1; }}
grep -qs '"venv": "installs/key/environments/1/venv"' CHECKOUT/../manifest.json || exit 1
case $1 in
    --version) echo "Hermes Agent v$(cat CHECKOUT/VERSION)" ;;
    --print-runtime-command)
        echo '["{HERMES_VENV}/bin/python", "-c", "sys.path.insert(0, \\"CHECKOUT\\")"]' ;;
esac
"""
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
        f"sed -i s/0.23.2/0.22.7/ {CHECKOUT}/VERSION",
        undo=f"sed -i s/0.22.7/0.23.2/ {CHECKOUT}/VERSION",
        finding="is 0.22.7, should be 0.23.2",
    ),
]


def repository(folder, files):
    """Returns a commit that is not the newest. Leaves a bundle beside the folder."""

    def git(*arguments):
        identity = ("-c", "user.name=lab", "-c", "user.email=lab@example.com")
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()

    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git("init", "-q", "--initial-branch=main")
    git("add", ".")
    git("commit", "-qm", "Pinned")
    git("rm", "-rq", ".")
    git("commit", "-qm", "Later")
    git("update-server-info")
    git("bundle", "create", "-q", f"{folder}.bundle", "main")
    return git("rev-parse", "HEAD~")


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    root = tmp_path_factory.mktemp("upstream")
    hermes = {"scripts/install.sh": INSTALLER, "launcher": LAUNCHER, "VERSION": "0.23.2\n"}
    plugins = {
        "singularity/plugin.yaml": "name: singularity\n",
        "singularity/__init__.py": "def register(context): pass\n",
        "unwanted/plugin.yaml": "name: unwanted\n",
    }
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer((CONTROLLER_ADDRESS, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            root=root,
            url=f"http://{CONTROLLER_ADDRESS}:{server.server_port}",
            hermes=repository(root / "hermes", hermes),
            plugins=repository(root / "plugins", plugins),
        )
        server.shutdown()


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, apptainer=True) as host:
        yield host


@pytest.fixture(scope="module")
def stack(shared_project, host, upstream):
    install = {
        "commit": upstream.hermes,
        "version": "0.23.2",
        "url": f"{upstream.url}/hermes/.git",
        "plugin": {"commit": upstream.plugins, "archive": f"{upstream.root}/plugins.bundle"},
    }
    values = {"host": host.name, "backend": "singularity", "install": install}
    values |= {
        "image": {"archive": str(sandbox_archive())},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    return shared_project.stack("acme", values)


def test_code_and_plugin_end_up_as_roots(stack, host):
    stack.up()
    assert host.run(f"cat {CHECKOUT}/../installed-by").stdout == "hermes_stacks_builder\n"
    loose = f"find /opt/hermes-stacks {stack.home}/plugins ! -user root -o -perm /6022 -o ! -perm -004"
    assert host.run(loose).stdout == ""
    assert host.run(f"ls -A {stack.home}/plugins").stdout == "singularity\n"
    host.run("test ! -e /root/ran-hermes")
    stack.drift("--deep")


@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_the_proof_catches(sabotage, stack, host):
    sabotage.assert_caught(stack, host)


def test_a_link_in_place_of_the_plugins_is_not_followed(stack, host):
    host.run(f"mv {stack.home}/plugins /srv/elsewhere; touch /srv/elsewhere/singularity/precious")
    host.run(f"ln -s /srv/elsewhere {stack.home}/plugins", user=stack.account)
    stack.up()
    host.run(f"test -e /srv/elsewhere/singularity/precious -a ! -L {stack.home}/plugins")


def test_a_plugin_that_the_user_put_there_is_moved_aside(stack, host):
    host.run(f"cd {stack.home}/plugins/singularity; rm .hermes-stacks; touch precious")
    stack.up()
    host.run(f"test -e {stack.home}/plugins-singularity.before-*/precious")


def test_your_own_account_installs_from_a_bundle(project, host, upstream):
    install = {"commit": "a" * 40, "version": "0.23.2", "archive": f"{upstream.root}/hermes.bundle"}
    stack = project.stack("own", {"host": {"address": host.name, "sudo": False}, "backend": "local"})
    stack.change(install=install)
    assert f"does not have the commit {'a' * 40}" in stack.up(expect=1)["error"]
    stack.change(install={"commit": upstream.hermes})
    stack.up()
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
