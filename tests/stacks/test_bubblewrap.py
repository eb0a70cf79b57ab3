"""bubblewrap and local stacks without `install`: on a host with no Hermes, then with the host's own."""

import pytest

from tests.lab import start_host
from tests.support import Sabotage, lab_values
from tests.support.agent import agent_runs
from tests.support.sabotage import policy_edit

pytestmark = pytest.mark.lab


SABOTAGE = [
    Sabotage(
        "bubblewrap.host",
        "a writable host",
        **policy_edit("bubblewrap", "p['binds'] += [['/usr', '/usr', True]]"),
        finding="mounted writable",
    ),
    Sabotage(
        "sandbox.network",
        "a shared network",
        **policy_edit("bubblewrap", "p['network'] = True"),
        finding="shares",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        started.run("install -d -m 777 /srv/in /srv/out /mnt/in /mnt/out")
        yield started


@pytest.fixture(scope="module")
def read_only(shared_project, host):
    mounts = [
        {"source": "/srv/in", "target": "/mnt/in"},
        {"source": "/srv/out", "target": "/mnt/out", "writable": True},
    ]
    values = {"host": host.name, "backend": "bubblewrap", "network": "none", "mounts": mounts}
    stack = shared_project.stack("small", values | {"workspace": {"writable": False}})
    stack.when_read_only = stack.up()
    return stack


@pytest.fixture(scope="module")
def stack(read_only):
    read_only.change(workspace={"writable": True})
    read_only.when_writable = read_only.up()
    return read_only


@pytest.mark.tidy
@pytest.mark.parametrize("writable", [False, True])
def test_the_sandbox_is_proven_without_hermes(stack, writable):
    result = stack.when_writable if writable else stack.when_read_only
    checks = {check["id"]: check["status"] for check in result["checks"]}
    assert checks["sandbox.workspace"] == checks["sandbox.mounts"] == checks["sandbox.network"] == "passed"
    assert checks["hermes.plugin"] == "not checked"


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_a_sandbox_starts_while_another_stacks_account_is_made(stack, host):
    as_useradd = "os.rename(shutil.copy('/etc/passwd', '/etc/passwd+'), '/etc/passwd')"
    replace = f"import os, shutil\nwhile True: {as_useradd}"
    host.run("cat > /run/replace.py; systemd-run --unit replace python3 /run/replace.py", stdin=replace)
    try:
        start = f"{stack.policy}/enter {stack.policy}/bubblewrap id -un"
        names = host.run(f"for _ in $(seq 30); do {start}; done </dev/null", user=stack.account).stdout
    finally:
        host.run("systemctl stop replace")
    assert names.split() == [stack.account] * 30


@pytest.fixture(scope="module")
def with_hermes(stack, host):
    """A Hermes has appeared on the host. Returns the drift, and the checks of the next `up`."""
    host.run(f"ln -s {lab_values(host)['install']['existing']} /usr/local/bin/hermes")
    return stack.drift(expect=3)["drift"], stack.up()["checks"]


def test_a_hermes_that_appears_on_the_host_is_noticed_and_gets_our_plugin(stack, host, with_hermes):
    drift, checks = with_hermes
    assert drift == {"Hermes": "was absent, is 0.19.0"}
    assert {check["status"] for check in checks} == {"passed"}
    host.run(f"rm {stack.home}/plugins/bubblewrap/plugin.yaml")
    assert stack.verify("--only", "hermes.plugin", expect=1)["hermes.plugin"]["status"] == "failed"


def test_local_runs_on_the_hosts_own_hermes_and_says_what_it_is(stack, host, with_hermes):
    stack.change(backend="local", network=None, mounts=None, env={"CLIENT": "a b"})
    result = stack.up()
    assert {check["status"] for check in result["checks"]} == {"passed"}
    assert host.run(f"ls {stack.home}/plugins").stdout == ""
    assert result["exposures"][0].startswith("NO SANDBOX")
    assert "_config_version: 33" in host.run(f"cat {stack.home}/config.yaml").stdout
    assert agent_runs(host, stack, "pwd; printenv CLIENT") == f"{stack.workspace}\na b"


@pytest.mark.tidy
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"account": {"name": "admin"}}, "exists and is not this stack's"),
        ({"workspace": "/home/admin"}, "is in use"),
        ({"workspace": "/tmp/work"}, "could swap"),
        ({"home": "/srv"}, "did not write"),
        ({"mounts": [{"source": "/srv/link", "target": "/x"}]}, "would undo the sandbox"),
    ],
    ids=str,
)
def test_the_host_refuses_what_only_it_can_know(project, stack, host, values, words):
    host.run("ln -sfn /run /srv/link")
    before = host.run("ls -R /etc/hermes-stacks; cat /etc/passwd").stdout
    assert (
        words
        in project.stack("other", {"host": host.name, "backend": "bubblewrap", **values}).up(expect=1)[
            "error"
        ]
    )
    assert host.run("ls -R /etc/hermes-stacks; cat /etc/passwd").stdout == before


@pytest.mark.tidy
def test_another_project_cannot_take_a_stack_even_under_the_same_name(tmp_path, stack, host):
    theirs = type(stack.project)(tmp_path / "project").stack("small", {"host": host.name, "backend": "local"})
    assert "also called project/small" in theirs.up(expect=1)["error"]
    assert "its state is not here" in theirs.destroy(expect=1)["error"]


def test_the_account_cannot_get_in_the_way_of_destroy(stack, host):
    host.run(f"cd {stack.home}; mkdir .op.env.before-x .staged-.env-x; touch auth.json", user=stack.account)
    host.run(f"rm -r {stack.workspace}")
    stack.destroy()
    assert host.run(f"cd {stack.home}; ls .env auth.json", check=False).stdout == ""


def test_an_unknown_system_is_refused_before_any_change(project, stack, host):
    host.run("cp --remove-destination /usr/lib/os-release /etc; sed -i 's/^ID=.*/ID=arch/' /etc/os-release")
    assert (
        "not a supported system"
        in project.stack("arch", {"host": host.name, "backend": "local"}).up(expect=1)["error"]
    )
    assert host.run("ls /etc/hermes-stacks").stdout == "small\n"
