"""One Docker stack through its life, on a host that starts with nothing."""

import json
import shlex

import pytest

from hermes_stacks.hermes.locks import release_name
from tests.lab import sandbox_archive, start_host
from tests.support import Sabotage
from tests.support.agent import agent_runs
from tests.support.sabotage import policy_edit
from tests.support.seals import by_hand

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

VENV = f"/opt/hermes-stacks/hermes/{release_name('0.19.0')}"
GIVEN, WITHHELD = 'given p #q x"y a\\b $5 SeCrEt1', "withheld-SeCrEt2"
ODD_TEXT = "{{ 7*7 }} $(id) `id` 100% 'é' \"q\""
MOUNT = "/srv/{{ 7*7 }} é 'models' %h"
LIVE = "docker ps -q --filter label=hermes-task-id=default --filter label=hermes-stacks.home"


def env_lines(lines):
    return {"do": f"printf '%s\\n' {lines} >> $home/.env", "saves": "$home/.env"}


def managed_config(text):
    return {
        "do": f"mkdir -p /etc/hermes; echo '{text}' > /etc/hermes/config.yaml",
        "undo": "rm -r /etc/hermes",
    }


def stray_container(flags):
    template = '{{index .Config.Labels "hermes-stacks.home"}}'
    labelled = f"--label hermes-stacks.home=$(docker inspect -f '{template}' $({LIVE}))"
    return {
        "do": f"docker run -d --name stray {labelled} {flags} lab/base sleep 999",
        "undo": "docker rm -f stray",
    }


METADATA = f"{VENV}/lib/python3.13/site-packages/hermes_agent-0.19.0.dist-info/METADATA"
SABOTAGE = [
    Sabotage(
        "host.account",
        "in the sudo group",
        "gpasswd -a $account sudo",
        "gpasswd -d $account sudo",
        finding="sudo",
    ),
    Sabotage(
        "host.account",
        "a sudoers rule",
        "echo '$account ALL=/bin/ls' > /etc/sudoers.d/x",
        saves="/etc/sudoers.d/x",
        finding="may use sudo",
    ),
    Sabotage("host.folders", "an open data folder", "chmod 755 $data", "chmod 750 $data", finding="755"),
    Sabotage("host.code", "writable code", f"chmod o+w {VENV}/lib", f"chmod o-w {VENV}/lib", finding="lib"),
    Sabotage(
        "files.content", "a stale TERMINAL_ENV", **env_lines("TERMINAL_ENV=local"), finding="TERMINAL_ENV"
    ),
    Sabotage(
        "files.content",
        "an emptied config",
        ": > $home/config.yaml",
        saves="$home/config.yaml",
        finding="empty",
    ),
    Sabotage(
        "files.content",
        "a changed host agent",
        "sed -i s/Refused/Accepts/ $policy/agent-*.pyz",
        saves="$policy/agent-*.pyz",
        finding=".pyz is not what this version of hermes-stacks writes",
    ),
    Sabotage("files.modes", "a readable .env", "chmod 644 $home/.env", saves="$home/.env", finding="0644"),
    Sabotage(
        "hermes.version",
        "another Hermes",
        f"sed -i 's/^Version: .*/Version: 0.19.1/' {METADATA}",
        saves=METADATA,
        finding="is 0.19.1",
    ),
    Sabotage(
        "hermes.settings",
        "approvals off by /etc",
        **managed_config('approvals: {mode: "off"}'),
        finding="mode",
    ),
    Sabotage(
        "hermes.deny",
        "deny rules dropped by /etc",
        **managed_config("approvals: {deny: []}"),
        finding="git push",
    ),
    Sabotage("sandbox.backend", "commands on the host", **env_lines("TERMINAL_ENV=local"), finding="Local"),
    Sabotage(
        "sandbox.tools",
        "tools on the host",
        **env_lines("TERMINAL_ENV=local TERMINAL_CWD=/tmp"),
        finding="file of the host",
    ),
    Sabotage(
        "sandbox.write-roots",
        "another write root",
        **env_lines("HERMES_WRITE_SAFE_ROOT=/workspace:/dev/shm"),
        finding="did not refuse",
    ),
    Sabotage(
        "sandbox.home",
        "the home mounted",
        **policy_edit("docker", "p['volumes'] += ['$home:$home:ro']"),
        finding=".env",
    ),
    Sabotage(
        "sandbox.secrets",
        "a secret let in",
        **policy_edit("docker", "p['secret_variables']['KEPT'] = 'KEPT'"),
        finding="KEPT",
    ),
    Sabotage(
        "sandbox.variables",
        "a changed value",
        **policy_edit("docker", "p['variables']['ODD'] = 'x'"),
        finding="ODD",
    ),
    Sabotage(
        "sandbox.processes",
        "the host's processes",
        **policy_edit("docker", "p['flags'] += ['--pid=host']"),
        finding="process namespace",
    ),
    Sabotage(
        "sandbox.privileges",
        "setuid allowed",
        **policy_edit("docker", "p['flags'].remove('--security-opt=no-new-privileges')"),
        finding="setuid",
    ),
    Sabotage(
        "sandbox.network",
        "a network",
        **policy_edit("docker", "p['flags'].remove('--network=none')"),
        finding="route",
    ),
    Sabotage(
        "sandbox.workspace",
        "a read-only workspace",
        **policy_edit("docker", "p['volumes'][0] += ':ro'"),
        finding="cannot write",
    ),
    Sabotage(
        "sandbox.mounts",
        "a writable mount",
        **policy_edit("docker", "p['volumes'][1] = p['volumes'][1][:-3]"),
        finding="can write to /models",
    ),
    Sabotage(
        "docker.privileges",
        "a privileged container",
        **stray_container("--privileged"),
        finding="stray is privileged",
    ),
    Sabotage(
        "docker.mounts",
        "the engine's socket",
        **stray_container("-v /run/docker.sock:/s"),
        finding="docker.sock",
    ),
    Sabotage(
        "docker.tmpfs",
        "an enlarged tmpfs",
        **policy_edit("docker", "p['tmpfs']['/tmp'] = 'size=1g'"),
        finding="/tmp",
    ),
    Sabotage(
        "docker.limits",
        "a live container's limit lifted",
        f"docker update --pids-limit 9999 $({LIVE})",
        f"docker update --pids-limit 128 $({LIVE})",
        finding="9999",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host() as started:
        started.run(f"install -d -m 777 {shlex.quote(MOUNT)}; echo host > /srv/marker")
        started.run("mkdir /etc/docker; cat > /etc/docker/daemon.json", stdin='{"labels": ["by=admin"]}')
        yield started


@pytest.fixture(scope="module")
def described(shared_project, host):
    values = {
        "host": host.name,
        "install": {"pypi": "0.19.0"},
        "backend": "docker",
        "image": {"archive": str(sandbox_archive())},
        "docker": {
            "daemon": "system",
            "tmpfs": {"/tmp": "64MiB"},
            "cap_drop": ["FOWNER"],
            "daemon_config": {"log-driver": "local"},
        },
        "limits": {"cpus": 0.5, "memory": "1GiB", "processes": 128},
        "network": "none",
        "mounts": [{"source": MOUNT, "target": "/models"}],
        "env": {"ODD": ODD_TEXT, "TOKEN": {"secret": "GIVEN"}},
        "approvals": {"deny": ["*git push*"]},
    }
    return shared_project.stack("acme", values, {"GIVEN": GIVEN, "KEPT": WITHHELD})


def test_docker_from_snap_is_refused(described, host):
    host.run("mkdir -p /snap/bin; touch /snap/bin/docker")
    assert "docker.io" in described.pulumi("up", "--yes", "--skip-preview", fails=True).text


@pytest.fixture(scope="module")
def stack(described, host):
    """Plain Pulumi has brought it up, and its agent has left a note."""
    assert host.run("command -v docker", check=False).returncode == 1
    described.said = described.pulumi("up", "--yes").text
    host.run("docker tag $(docker images -q localhost/hermes-stacks/sandbox) lab/base")
    # Another home's container, with the labels by which Hermes looks for its own.
    labels = "--label hermes-agent=1 --label hermes-task-id=default --label hermes-profile=default"
    options = f"--name bystander --restart always --network none {labels}"
    host.run(f"docker run -d {options} lab/base sleep infinity")
    agent_runs(host, described, "echo kept > /workspace/note", VENV)
    return described


@pytest.fixture
def live(stack, host):
    """The id of the agent's running container."""
    if not host.run(LIVE).stdout:
        agent_runs(host, stack, "true", VENV)
    return host.run(LIVE).stdout.strip()


@pytest.mark.tidy
def test_plain_pulumi_takes_a_bare_host_to_a_proven_stack(stack, host):
    assert "Install Hermes 0.19.0" in stack.said  # progress reaches the engine's display
    checks = json.loads(stack.pulumi("stack", "output", "checks", "--json").stdout)
    assert {check["status"] for check in checks} == {"passed"}
    assert json.loads(host.run("cat /etc/docker/daemon.json").stdout) == {
        "labels": ["by=admin"],
        "log-driver": "local",
    }


@pytest.mark.tidy
def test_the_agents_container_is_as_the_stack_says(stack, host):
    script = (
        "grep CapEff /proc/self/status;"
        "df -m --output=size /tmp | tail -1; ls /sys/class/net;"
        "cd /sys/fs/cgroup; cat pids.max memory.max pids/pids.max memory/memory.limit_in_bytes 2>/dev/null;"
        f"ls /srv/marker {stack.home}/.env 2>/dev/null; printenv KEPT; printenv ODD"
    )
    *facts, odd = agent_runs(host, stack, script, VENV).splitlines()
    assert " ".join(facts).split() == ["CapEff:", "00000000000000c3", "64", "lo", "128", str(2**30)]
    assert odd == ODD_TEXT


@pytest.mark.tidy
def test_the_guard_hands_files_back_and_stays_out_of_other_containers(stack, host, live):
    """With the call that Hermes 0.23 makes on root's engine."""
    guard = f"{stack.policy}/enter {stack.policy}/docker"
    agent_runs(host, stack, "touch /root/made", VENV)
    hand_back = f"run --rm -i --pull never --network none --user 0:0 -e LD_PRELOAD= --volumes-from {live}"
    image = host.run(f"docker inspect -f '{{{{.Image}}}}' {live}").stdout.strip()
    host.run(f"{guard} {hand_back} --entrypoint '' {image} chown $UID /root/made", user=stack.account)
    assert host.run(f"stat -c %U {stack.home}/sandboxes/docker/*/home/made").stdout.strip() == stack.account
    other = host.run(f"{guard} exec bystander true", user=stack.account, check=False)
    assert "No such container" in other.stderr
    assert host.run(f"{guard} broken-sandboxes", user=stack.account).stdout == ""


@pytest.mark.tidy
def test_a_second_up_changes_nothing(stack):
    stack.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    assert stack.drift("--deep")["changes"] == []


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, live, sabotage):
    sabotage.assert_caught(stack, host)


def reformat_config_as_hermes_does(stack, host):
    program = "import sys, yaml; f = sys.argv[1]; config = yaml.safe_load(open(f));"
    program += "yaml.dump(config | {'onboarding': {'seen': 1}}, open(f, 'w'))"
    by_hand(host, stack, shlex.join([f"{VENV}/bin/python", "-c", program, f"{stack.home}/config.yaml"]))


@pytest.mark.tidy
def test_hermes_reformatting_its_config_is_no_drift(stack, host):
    reformat_config_as_hermes_does(stack, host)
    assert stack.drift()["drift"] == {}


def test_a_changed_limit_replaces_the_live_container_without_ansible(stack, host, live):
    assert live
    reformat_config_as_hermes_does(stack, host)
    stack.change(limits={"memory": "2GiB"})
    preview = stack.project.cli("preview", stack.name, "--verbose").stdout
    assert "~ limits.memory: 1GiB -> 2GiB\n  The sandbox is replaced" in preview
    assert "config.terminal.container_memory: 1024 -> 2048" in preview
    assert "Gathering Facts" not in stack.project.cli("up", stack.name, "--yes").stderr
    assert host.run("docker ps -a --format '{{.Names}} {{.State}}'").stdout == "bystander running\n"
    assert agent_runs(host, stack, "cat note", VENV) == "kept"
    assert host.run(f"docker inspect -f '{{{{.HostConfig.Memory}}}}' $({LIVE})").stdout == f"{2**31}\n"
    assert "seen: 1" in host.run(f"cat {stack.home}/config.yaml").stdout


def test_a_broken_config_runs_nothing_on_the_host(stack, host):
    by_hand(host, stack, f"echo '[unclosed' > {stack.home}/config.yaml")
    assert "host" not in agent_runs(host, stack, "cat /srv/marker", VENV).split()


def test_drift_is_named_and_repaired(stack, host):
    by_hand(host, stack, f"echo '[unclosed' > {stack.home}/config.yaml")
    by_hand(host, stack, f"echo TERMINAL_ENV=local >> {stack.home}/.env; gpasswd -a {stack.account} sudo")
    host.run(f"chmod 755 {stack.data}; systemctl disable docker")
    named = stack.drift(expect=3)["drift"]
    assert {
        "config.yaml",
        ".env TERMINAL_ENV",
        f"account {stack.account}",
        stack.data,
        "unit docker.service",
    } <= set(named)
    assert "local backend" in stack.project.cli("run", stack.name, "--", "true", expect=1).text
    stack.up()
    assert stack.drift()["drift"] == {}


def test_switching_backend_and_back(stack, host):
    as_docker = stack.file.read_text()
    stack.change(backend="local", **dict.fromkeys(["image", "docker", "limits", "network", "mounts"]))
    assert any("NO SANDBOX" in exposure for exposure in stack.up()["exposures"])
    assert host.run(f"id -nG {stack.account}; {LIVE}").stdout == f"{stack.account}\n"

    stack.file.write_text(as_docker)
    (stack.project.root / "images/sandbox/Dockerfile").write_text("FROM lab/base\nCOPY Dockerfile /built\n")
    stack.change(image={"archive": None, "build": "images/sandbox"})
    stack.up()
    assert stack.run("cat note; test -e /built && exit 7", expect=7) == "kept\n"


@pytest.fixture(scope="module")
def destroyed(stack, host):
    agent_runs(host, stack, "true", VENV)
    stack.pulumi("destroy", "--yes")


@pytest.mark.tidy
def test_destroy_leaves_the_workspace_and_no_secret(stack, host, destroyed):
    assert host.run("docker ps -a --format '{{.Names}}'").stdout == "bystander\n"
    assert (
        host.run(f"id -nG {stack.account}; pgrep -u {stack.account}", check=False).stdout
        == f"{stack.account}\n"
    )
    places = "/etc /var/lib/hermes-stacks /var/log /tmp /var/tmp /root /home"
    assert host.run(f"grep -rl SeCrEt {places}", check=False).stdout == ""
    assert host.run(f"cat {stack.workspace}/note").stdout == "kept\n"


def test_up_after_destroy_finds_the_workspace(stack, destroyed):
    stack.up()
    assert stack.run("cat note") == "kept\n"
